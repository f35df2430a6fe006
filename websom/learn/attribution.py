"""The words that decided a prediction: gradient times input, summed for each term."""

from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import CONTENT_TERM
from websom.core.arrays import FloatArray, select_top_k
from websom.learn.features import NgramCounts
from websom.learn.inputs import Batch, InputBuilder
from websom.learn.network import Network

_STOP_WORD_SHARE = 0.1  # of a bigram's contribution, if its other word is a content word


class DecidingWord(NamedTuple):
    """A word as the document spells it, or a metadata input in brackets, as in "[priority]".

    Attributes:
        weight: About how much it adds to the log-odds of the predicted label, or to the number.
    """

    word: str
    weight: float


def find_deciding_words(
    builder: InputBuilder, network: Network, batch: Batch, row: int, contrast: FloatArray
) -> list[DecidingWord]:
    """Attribute `scores @ contrast` of one document to its words and metadata inputs.

    Args:
        builder: The origin of the inputs.
        network: The model.
        batch: Holds the document.
        row: The document's index in `batch`.
        contrast: A weight for each output.

    Returns:
        All words and fields with a weight other than zero, by descending weight.
    """
    chunk = batch.tokens._replace(rows=batch.tokens.rows[row : row + 1])
    inputs = batch.inputs.select(slice(row, row + 1))
    by_entry, by_dense = network.compute_gradient(inputs, contrast)
    columns = inputs.sparse.indices
    contributions = by_entry * inputs.sparse.data

    # The entries of the row are in the order of these counts: words, bigrams, then metadata.
    tokens = chunk.extract_tokens()
    terms = builder.terms
    word_indices, bigram_indices = (
        counts.token_indices[vocabulary.compute_tfidf(counts)[0] >= 0]
        for vocabulary, counts in (
            (terms.words, NgramCounts.from_tokens(tokens)),
            (terms.bigrams, NgramCounts.from_tokens(tokens, bigrams=True)),
        )
    )
    of_words, of_bigrams, of_metadata = np.split(
        contributions, np.cumsum([len(word_indices), len(bigram_indices)])
    )
    term_ids, first_indices, token_terms = np.unique(
        tokens.term_ids, return_index=True, return_inverse=True
    )
    shares = np.where(chunk.dictionary.term_classes[term_ids] == CONTENT_TERM, 1, _STOP_WORD_SHARE)
    left, right = token_terms[bigram_indices - 1], token_terms[bigram_indices]
    of_bigrams = of_bigrams / (shares[left] + shares[right])
    content = chunk.extract_tokens(keep_all=False)
    weights = np.zeros(len(term_ids))
    np.add.at(weights, token_terms[word_indices], of_words)
    np.add.at(weights, left, of_bigrams * shares[left])
    np.add.at(weights, right, of_bigrams * shares[right])
    of_embedding = builder.embedder.attribute_tokens(content, by_dense)
    np.add.at(weights, term_ids.searchsorted(content.term_ids), of_embedding)
    names = tokens.words.select(tokens.word_ids[first_indices]).to_list()

    if fields := builder.fields:
        stops = terms.column_count + np.cumsum([field.column_count for field in fields])
        field_indices = stops.searchsorted(columns[columns >= terms.column_count], "right")
        of_numbers = (by_dense * inputs.dense[0])[-1 - len(fields) : -1]
        of_fields = np.bincount(field_indices, of_metadata, len(fields)) + of_numbers
        weights = np.append(weights, of_fields)
        names += [f"[{field.name}]" for field in fields]
    order = select_top_k(weights, len(weights)).tolist()
    return [DecidingWord(names[index], float(weights[index])) for index in order if weights[index]]
