"""Describe a set of documents by a few conjunctions of words and metadata conditions.

All reported counts come from running each rule as a filter.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from websom.core.arrays import BoolArray
from websom.errors import InputError
from websom.learn.rule_features import (
    Literal,
    Sample,
)
from websom.learn.rule_induction import RuleInducer, build_filter, match_literals
from websom.search.searcher import Searcher
from websom.validation import validate_int

MAX_RULE_COUNT = 64
_MAX_METADATA_GAIN = 0.05  # in F1, without a warning
_SYMBOLS = {"in": "=", "ne": "!=", "gte": ">=", "lte": "<="}


@dataclass(frozen=True)
class Rule:
    """A conjunction of conditions. `**rule.filter` selects exactly its `support` documents.

    Attributes:
        text: The rule for a reader, such as `"exchange rate" and not "fee"`. Also `str(rule)`.
        where, require, exclude: The rule as the arguments of a filter.
        support: The number of documents of the index that it matches.
        true_positives: The number of those that are in the described selection.
        precision, recall: `true_positives` over `support`, and over the size of the selection.
        lift: `precision` over the selection's share of the index.
    """

    text: str
    where: dict[str, dict[str, Any]]
    require: list[str]
    exclude: list[str]
    support: int
    true_positives: int
    precision: float
    recall: float
    lift: float

    @property
    def filter(self) -> dict[str, Any]:
        """The keyword arguments `where`, `require` and `exclude`."""
        return {"where": self.where, "require": self.require, "exclude": self.exclude}

    @property
    def conditions(self) -> list[str]:
        """`where` as strings such as "year>=2020", for the command line and URLs."""
        return [
            field + ("==" if operator == "in" and value[0] in "=<>" else _SYMBOLS[operator]) + value
            for field, operands in self.where.items()
            for operator, values in operands.items()
            for value in (values if isinstance(values, list) else [values])
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object: the attributes and `conditions`."""
        return {**vars(self), "conditions": self.conditions}

    def __str__(self) -> str:
        return self.text


class RuleSet(list[Rule]):
    """A list of rules, the most useful first. The attributes describe their union.

    Attributes:
        doc_count: The size of the described selection.
        support: The number of documents that match any rule.
        precision, recall, f1: Of those documents against the selection.
        fidelity: `f1` if the selection is a classifier's predictions, else None.
        warnings: What a reader of these figures should know.
    """

    def __init__(self, rules: Iterable[Rule], is_matched: BoolArray, is_target: BoolArray) -> None:
        super().__init__(rules)
        self.doc_count, self.support = int(is_target.sum()), int(is_matched.sum())
        hit_count = int(np.count_nonzero(is_matched & is_target))
        self.precision, self.recall = hit_count / max(self.support, 1), hit_count / self.doc_count
        self.f1 = 2 * hit_count / (self.support + self.doc_count)
        self.fidelity: float | None = None
        self.warnings: list[str] = []

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object."""
        totals = {key: value for key, value in vars(self).items() if key != "doc_count"}
        return {"rules": [rule.to_dict() for rule in self], "documents": self.doc_count, **totals}


def validate_rule_options(max_rules: int, criterion: str) -> None:
    """Raise InputError unless `extract_rules` accepts `max_rules` and `criterion`."""
    validate_int("max_rules", max_rules, maximum=MAX_RULE_COUNT)
    if criterion not in ("gini", "entropy"):
        raise InputError(f"criterion must be gini or entropy, got {criterion!r}")


def extract_rules(
    searcher: Searcher,
    target_mask: BoolArray,
    fields: Sequence[str],
    max_rules: int = 8,
    criterion: str = "gini",
) -> RuleSet:
    """Find rules that tell a selection from the other documents of the index.

    Args:
        searcher: The commit.
        target_mask: By doc id, the live documents to describe.
        fields: The metadata fields that a rule may test.
        max_rules: The maximum number of rules.
        criterion: The impurity of the tree: "gini" or "entropy".

    Returns:
        The rules: none if no rule is better than chance.

    Raises:
        InputError: The selection is empty or the whole index, or an argument is invalid.
    """
    validate_rule_options(max_rules, criterion)
    snapshot = searcher.snapshot
    target_count = int(target_mask.sum())
    if target_count in (0, snapshot.doc_count):
        extent = "every document" if target_count else "no document"
        raise InputError(
            f"the selection holds {extent}; rules need some inside it and some outside"
        )
    sample = Sample.from_target_mask(snapshot, target_mask)
    inducer = RuleInducer(searcher, sample, int(max_rules), criterion)
    conjunctions = inducer.induce_rules(fields)
    rules = []
    is_matched = np.zeros_like(target_mask)
    for literals in conjunctions:
        mask = match_literals(searcher, literals)
        support, hit_count = int(mask.sum()), int(np.count_nonzero(mask & target_mask))
        if not hit_count:  # an excluded word is in the metadata of all targets
            continue
        precision = hit_count / support
        rules.append(
            Rule(
                " and ".join(map(_format_literal, literals)),
                **build_filter(literals),
                support=support,
                true_positives=hit_count,
                precision=precision,
                recall=hit_count / target_count,
                lift=precision * snapshot.doc_count / target_count,
            )
        )
        is_matched |= mask
    rule_set = RuleSet(rules, is_matched, target_mask)
    if rules and (text_f1 := inducer.estimate_f1(conjunctions)) < rule_set.f1 - _MAX_METADATA_GAIN:
        rule_set.warnings.append(
            "a filter also finds these words in ids and metadata, such as the label itself; "
            f"on titles and texts alone, F1 is about {text_f1:.2f}"
        )
    return rule_set


def _format_literal(literal: Literal) -> str:
    operator, value, field = literal
    quoted = json.dumps(value, ensure_ascii=False)
    if not field:
        return quoted if operator == "require" else f"not {quoted}"
    return f"{field} {_SYMBOLS[operator]} {quoted if operator in ('in', 'ne') else value}"
