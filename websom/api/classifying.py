"""The methods of `Index` that learn from labelled documents."""

from collections.abc import Iterable, Iterator

from websom.api.base import IndexBase
from websom.errors import InputError
from websom.search.conditions import Where
from websom.search.facets import is_nearly_unique
from websom.search.fields import PREDICTED_PREFIX, is_virtual_field
from websom.search.request import SearchFilter
from websom.validation import OneOrMoreStrings, validate_int, validate_strings
lazy from websom.learn import indexed_predictions
lazy from websom.learn.classifier import Classifier, DocumentPrediction, Prediction
lazy from websom.learn.rule_features import drop_restating_fields
lazy from websom.learn.rules import RuleSet, extract_rules, validate_rule_options
lazy from websom.learn.targets import Label


class ClassifierMethods(IndexBase):
    """Classifiers and rules."""

    def train_classifier(
        self,
        field: str,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        task: str = "auto",
        inputs: OneOrMoreStrings = (),
        labels: Iterable[Label] | None = None,
    ) -> Classifier:
        """Learn to predict `field` from the documents that have it.

        Args:
            field: A metadata field, or "_tag" for the tags.
            where, require, exclude: Train only on these documents, as for `search`.
            task: "single" for one label, "multi" for any number of labels, "regression" for a
                number, or "auto" to infer it from the values.
            inputs: Metadata fields that the classifier reads besides the title and the text.
            labels: The only values or tags to learn.

        Returns:
            The classifier. Its `metrics` give its quality on held-out documents.

        Raises:
            InputError: A field is unknown or has no values, the values do not suit `task`, there
                are more than 2,000 classes, or fewer than two classes have two documents.
        """
        searcher = self.get_searcher()
        doc_set = searcher.resolve_filter(SearchFilter.from_arguments(where, require, exclude))
        if labels is not None:
            labels = (
                list(labels)
                if isinstance(labels, Iterable) and not isinstance(labels, str)
                else [labels]
            )
        input_names = validate_strings("inputs", inputs)
        return Classifier.train(searcher, field, doc_set.mask, task, input_names, labels)

    def predict_field(
        self,
        field: str | Classifier,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> dict[str, Prediction]:
        """Predict a field for the documents that lack it. The index is not changed.

        Args:
            field: A classifier, or the name of a field to train one for.
            where, require, exclude: Predict only these documents, as for `search`.

        Returns:
            Each document's `Prediction(value, probability)`, by id.

        Raises:
            InputError: As for `train_classifier` and `iter_predictions`.
        """
        entries = self.iter_predictions(field, where, require=require, exclude=exclude)
        return {entry.id: Prediction(entry.value, entry.probability) for entry in entries}

    def iter_predictions(
        self,
        field: str | Classifier,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        words: int = 0,
    ) -> Iterator[DocumentPrediction]:
        """Stream the predictions of `predict_field`, in bounded memory.

        Args:
            field, where, require, exclude: As for `predict_field`.
            words: The number of deciding words to add to each prediction.

        Returns:
            An iterator of `DocumentPrediction(id, value, probability, words)`.

        Raises:
            InputError: An argument is invalid, or the classifier needs another encoder.
        """
        searcher = self.get_searcher()
        doc_set = searcher.resolve_filter(SearchFilter.from_arguments(where, require, exclude))
        classifier = self._resolve_classifier(field)
        snapshot = searcher.snapshot
        doc_ids = indexed_predictions.select_unlabelled(snapshot, classifier, doc_set.mask)
        return classifier.iter_indexed_predictions(snapshot, doc_ids, words)

    def explain_prediction(self, classifier: Classifier, id: str, k: int = 5) -> DocumentPrediction:
        """Return the prediction of `classifier` for the document `id`, with its `k` deciding words.

        Raises:
            InputError: `k` is not a positive integer, or as for `iter_predictions`.
            UnknownIdError: No document has this `id`.
        """
        snapshot = self._get_snapshot()
        k = validate_int("k", k)
        doc_ids = snapshot.get_doc_ids([id])
        (entry,) = self._resolve_classifier(classifier).iter_indexed_predictions(
            snapshot, doc_ids, k
        )
        return entry

    def store_predictions(
        self,
        field: str | Classifier,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> int:
        """Keep the predictions of `predict_field` as `_predicted.FIELD` and `_probability.FIELD`.

        Those can be filtered on, coloured by and exported. They replace the field's earlier
        predictions, and never a real value.

        Args:
            field, where, require, exclude: As for `predict_field`.

        Returns:
            The number of documents that got a prediction.

        Raises:
            InputError: As for `predict_field`.
            StoreError: The index directory cannot be written.
        """
        searcher = self.get_searcher()
        doc_set = searcher.resolve_filter(SearchFilter.from_arguments(where, require, exclude))
        classifier = self._resolve_classifier(field)
        return indexed_predictions.store_predictions(searcher.snapshot, classifier, doc_set.mask)

    def remove_predictions(self, field: str) -> None:
        """Delete the stored predictions of `field`, if there are any."""
        self._get_snapshot().annotations.remove_predictions(field)

    def extract_rules(
        self,
        where: Where | None = None,
        max_rules: int = 8,
        criterion: str = "gini",
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        area: str = "",
        fields: OneOrMoreStrings | None = None,
        classifier: str | Classifier | None = None,
        label: Label | None = None,
    ) -> RuleSet:
        """Describe a selection, or a classifier's class, by rules over words and metadata.

        Args:
            where, require, exclude: The selection, as for `search`.
            max_rules: The maximum number of rules, up to 64.
            criterion: The impurity of the decision tree: "gini" or "entropy".
            area: A part of the map to which the selection is limited, as the page writes it.
            fields: The metadata fields that rules may test. By default all but those in `where`
                and those that repeat its values, or the inputs of `classifier`. With `[]`, rules
                test only words.
            classifier: A classifier, or a field to train one for.
            label: With `classifier`, select the documents for which it predicts this class.

        Returns:
            A list of rules with the quality of their union. It is empty if none beats chance.

        Raises:
            InputError: The selection is empty or the whole index, or an argument is invalid.
        """
        validate_rule_options(max_rules, criterion)
        if (classifier is None) != (label is None):
            raise InputError("classifier and label must be given together")
        searcher = self.get_searcher()
        snapshot = searcher.snapshot
        search_filter = SearchFilter.from_arguments(where, require, exclude, area)
        mask = searcher.resolve_filter(search_filter).mask
        names = snapshot.field_names
        if classifier is not None and label is not None:
            classifier = self._resolve_classifier(classifier)
            mask = indexed_predictions.match_class(snapshot, classifier, label, mask)
            names = [name for name in classifier.metrics["inputs"] if name in names]
        # A prediction stands in for its field, so that field describes it no more than itself.
        defining = {c.field.removeprefix(PREDICTED_PREFIX) for c in search_filter.conditions}
        names = [name for name in names if name not in defining and not is_virtual_field(name)]
        names = [name for name in names if not is_nearly_unique(snapshot, name)]
        if fields is None:
            names = drop_restating_fields(snapshot, names, search_filter.conditions, mask)
        else:
            names = validate_strings("fields", fields)
        rules = extract_rules(searcher, mask, names, max_rules, criterion)
        rules.fidelity = None if classifier is None else rules.f1
        return rules

    def _resolve_classifier(self, field: str | Classifier) -> Classifier:
        return field if isinstance(field, Classifier) else self.train_classifier(field)
