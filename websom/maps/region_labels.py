"""Region labels: a few whole phrases that together cover a region's documents, and set it apart."""

from collections.abc import Iterable
from itertools import chain, filterfalse, islice, pairwise
from typing import NamedTuple

import numpy as np

from websom.analysis.content import ContentTokens
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    Array,
    IntArray,
    StringArray,
    compute_offsets,
    expand_ranges,
    expand_row_indices,
)
from websom.maps.keywords import DOC_FREQ_DISCOUNT, is_repetition, is_vague, select_keywords
from websom.maps.phrases import Phrase, PhraseTable

NO_LABEL = "(no words)"
# For a region of the top level, of the next one, and of the others.
_MAX_CANDIDATES = (90, 20, 11)
_SPELLING_VOTES = (24, 9, 5)  # the occurrences sampled to choose the surface form of a phrase
_MIN_SIZE_FOR_PRUNING = 8  # from this many documents on, a phrase must be in two of them
_SEPARATOR = ", "
_MAX_LABEL_PHRASES = 4
_MIN_COVERAGE = 0.55  # a label with this coverage gets at most `_MAX_LABEL_PHRASES - 1` phrases
_MAX_LABEL_LENGTH = 56  # characters; the first phrase may exceed it
_EXTRA_LENGTH = 10  # for a label below `_MIN_COVERAGE`
_PRECISION_EXPONENT = 0.8
# The less a label covers, the less precise its next phrase needs to be.
_EXPONENT_BY_COVERAGE = (0.2, 0.5, 0.7), (0.3, 0.45, _PRECISION_EXPONENT)
_RETRY_COVERAGE, _RETRY_EXPONENT = 0.4, 0.1  # a top-level label below this is chosen again
_COVERED_DOC_WEIGHT = 0.3  # of a document that an earlier phrase of the label covers
_MIN_GAIN_RATIO = 0.1  # of the first phrase's gain, which a further one needs
_REUSE_PENALTY = 0.5  # for each other label of the level that has the phrase
_VAGUE_PENALTY = 0.2
_MIN_LIFT = 1.6  # a phrase is vague unless it is this much more frequent than in the collection
_MIN_CONTEXT_COVERAGE = 0.3


class _Runs(NamedTuple):
    """The ranges of postings that have one phrase in one region."""

    starts: IntArray
    doc_freqs: IntArray
    phrase_ids: IntArray
    regions: IntArray  # counted from the level's first


class _Candidates:
    """The best phrases of each region of one level, by descending score.

    Args:
        table: The phrases.
        runs: The level's runs.
        doc_regions: The region of each document.
        region_count: The number of regions on the level.
        level: The level.

    Attributes:
        ranges: Each region's range of candidates.
        phrases: By candidate.
    """

    def __init__(
        self,
        table: PhraseTable,
        runs: _Runs,
        doc_regions: IntArray,
        region_count: int,
        level: int,
    ) -> None:
        max_count, vote_count = _MAX_CANDIDATES[min(level, 2)], _SPELLING_VOTES[min(level, 2)]
        self._doc_regions = doc_regions
        sizes = np.bincount(doc_regions, minlength=region_count)
        indices = np.flatnonzero(runs.doc_freqs > (sizes >= _MIN_SIZE_FOR_PRUNING)[runs.regions])
        starts, doc_freqs, phrase_ids, regions = (column[indices] for column in runs)
        precisions = (doc_freqs - DOC_FREQ_DISCOUNT) / (table.doc_freqs[phrase_ids] + 1)
        # A phrase that is equally frequent everywhere has the region's share as its precision.
        base_rates = (sizes / max(len(doc_regions), 1))[regions]
        weights = table.qualities[phrase_ids] * (doc_freqs - DOC_FREQ_DISCOUNT)
        weights *= np.where(precisions < _MIN_LIFT * base_rates, _VAGUE_PENALTY, 1)
        precisions = np.maximum(precisions - base_rates, precisions / 100)
        order = _sort_by_region(regions, weights * precisions**_PRECISION_EXPONENT)
        counts = np.bincount(regions, minlength=len(sizes))
        top = order[expand_ranges(compute_offsets(counts)[:-1], counts.clip(max=max_count))]

        offsets = compute_offsets(counts.clip(max=max_count))
        self.ranges = [range(*bounds) for bounds in pairwise(offsets.tolist())]
        self.phrases = table.read_phrases(starts[top], doc_freqs[top], vote_count)
        self._table = table
        self._weights = weights[top] * np.where(
            list(map(is_vague, self.phrases)), _VAGUE_PENALTY, 1
        )
        self._precisions = precisions[top]
        self._sizes = sizes
        self._regions = expand_row_indices(offsets)
        self._doc_freqs = doc_freqs[top]
        self._doc_offsets = compute_offsets(doc_freqs[top])
        self._doc_ids = table.posting_doc_ids[expand_ranges(starts[top], doc_freqs[top])]

    def compute_gains(
        self, chosen: list[int], max_exponent: float
    ) -> tuple[list[float], list[float]]:
        """Return each candidate's gain after the `chosen` ones, and each region's coverage.

        The gain is quality x new documents x precision^e, with e at most `max_exponent`.
        """
        indices = np.array(chosen, np.int64)
        postings = expand_ranges(self._doc_offsets[indices], self._doc_freqs[indices])
        is_covered = np.zeros(self._sizes.sum(), np.bool_)
        is_covered[self._doc_ids[postings]] = True
        covered_counts = np.diff(compute_offsets(is_covered[self._doc_ids])[self._doc_offsets])
        uncovered_shares = 1 - (1 - _COVERED_DOC_WEIGHT) * covered_counts / self._doc_freqs
        region_counts = np.bincount(self._doc_regions[is_covered], minlength=len(self._sizes))
        coverages = region_counts / self._sizes.clip(1)
        exponents = np.interp(coverages, *_EXPONENT_BY_COVERAGE)
        exponents = np.where(coverages > 0, exponents, 1).clip(max=max_exponent)[self._regions]
        gains = self._weights * uncovered_shares * self._precisions**exponents
        return gains.tolist(), coverages.tolist()

    def is_common(self, phrase: Phrase, region: int) -> bool:
        """Return whether enough of a region's documents hold `phrase` to make it their context."""
        count = np.count_nonzero(self._doc_regions[self._table.get_doc_ids(phrase.id)] == region)
        return bool(count >= _MIN_CONTEXT_COVERAGE * self._sizes[region])


def label_regions(
    tokens: ContentTokens, cells: IntArray, cell_regions: IntArray, level_offsets: IntArray
) -> tuple[StringArray, StringArray]:
    """Choose the label and the keywords of every region from a sample of documents.

    Args:
        tokens: The phrase tokens of the sample.
        cells: The cell of each document of the sample.
        cell_regions, level_offsets: As returned by `partition_map`.

    Returns:
        `labels` and `keywords`, as in `Regions`. A region without phrases gets its parent's label,
        or `NO_LABEL`.
    """
    # In this order the documents of any region are consecutive, and so are a phrase's postings.
    order = np.lexsort(cell_regions[::-1, cells])
    table = PhraseTable(_reorder_documents(tokens, order))
    level_regions = cell_regions - level_offsets[:-1, None].astype(np.int32)
    doc_regions = level_regions[:, cells[order]]
    runs = _find_runs(table, doc_regions)
    region_counts = np.diff(level_offsets)

    def find_candidates(level: int) -> _Candidates:
        return _Candidates(table, runs[level], doc_regions[level], region_counts[level], level)

    labels: list[list[Phrase]] = []
    keywords: list[str] = []
    used_labels: set[frozenset[int]] = set()
    for level, candidates in enumerate(parallel_map(find_candidates, range(len(runs)))):
        parents = np.zeros(region_counts[level], np.int64)
        parents[level_regions[level]] = cell_regions[level - 1]
        choices = _choose_phrases(candidates) if level else _choose_top_phrases(candidates)
        for region, chosen in enumerate(choices):
            inherited = labels[parents[region]] if level else []
            label = [candidates.phrases[index] for index in chosen]
            alternatives = [candidates.phrases[index] for index in candidates.ranges[region]]
            if label:
                _add_context(label, (p for p in inherited if candidates.is_common(p, region)))
                _make_distinct(label, alternatives, used_labels)
            labels.append(label or inherited)
            keywords.append("\n".join(select_keywords(label + alternatives)))
    texts = (_SEPARATOR.join(phrase.text for phrase in label) or NO_LABEL for label in labels)
    return StringArray.from_strings(texts), StringArray.from_strings(keywords)


def _reorder_documents(tokens: ContentTokens, order: IntArray) -> ContentTokens:
    lengths = np.diff(tokens.offsets)[order]
    positions = expand_ranges(tokens.offsets[order], lengths)
    word_ids, flags = tokens.word_ids[positions], tokens.flags[positions]
    return tokens._replace(word_ids=word_ids, flags=flags, offsets=compute_offsets(lengths))


def _find_runs(table: PhraseTable, doc_regions: IntArray) -> list[_Runs]:
    """Return the runs of each level, coarsest first. A level merges the runs of the next."""
    phrase_ids, doc_ids = table.posting_phrase_ids, table.posting_doc_ids
    levels = []
    starts = np.arange(posting_count := len(doc_ids), dtype=np.int32)
    for level_regions in doc_regions[::-1]:
        regions = level_regions[doc_ids]
        is_boundary = (regions[1:] != regions[:-1]) | (phrase_ids[1:] != phrase_ids[:-1])
        firsts = np.flatnonzero(np.append(True, is_boundary)[: len(regions)])
        starts, phrase_ids, doc_ids = starts[firsts], phrase_ids[firsts], doc_ids[firsts]
        doc_freqs = np.diff(starts, append=np.int32(posting_count))
        levels.append(_Runs(starts, doc_freqs, phrase_ids, regions[firsts]))
    return levels[::-1]


def _sort_by_region(regions: IntArray, scores: Array) -> IntArray:
    """Return the indices by region, then by descending positive score, as one sort of integers."""
    ranks = ~scores.astype(np.float32).view(np.uint32) >> 10  # the leading 22 bits
    keys = (regions.astype(np.int64) << 22 | ranks) << 28 | np.arange(len(regions))
    return np.asarray(np.sort(keys) & (1 << 28) - 1)


def _choose_top_phrases(candidates: _Candidates) -> list[list[int]]:
    """Like `_choose_phrases`, but replace a label of low coverage if broader phrases do better."""
    precise = _choose_phrases(candidates)
    _, precise_coverages = candidates.compute_gains(list(chain(*precise)), 1)
    if min(precise_coverages) >= _RETRY_COVERAGE:
        return precise
    broad = _choose_phrases(candidates, _RETRY_EXPONENT)
    _, broad_coverages = candidates.compute_gains(list(chain(*broad)), 1)
    keeps_precise = precise_coverages >= np.minimum(broad_coverages, _RETRY_COVERAGE)
    return [(precise if keep else broad)[region] for region, keep in enumerate(keeps_precise)]


def _choose_phrases(
    candidates: _Candidates, max_exponent: float = _PRECISION_EXPONENT
) -> list[list[int]]:
    """Build all labels of a level greedily, one phrase a round. Return each one's candidates."""
    phrases, ranges = candidates.phrases, candidates.ranges
    labels: list[list[int]] = [[] for _ in ranges]
    penalties = {phrase.id: 1.0 for phrase in phrases}
    first_gains, _ = candidates.compute_gains([], max_exponent)
    # The region that a phrase fits best gets it first.
    regions = [region for region, indices in enumerate(ranges) if indices]
    regions.sort(key=lambda region: -first_gains[ranges[region][0]])
    min_ratio = _MIN_GAIN_RATIO * (max_exponent / _PRECISION_EXPONENT)  # broad phrases gain more
    for length in range(_MAX_LABEL_PHRASES):
        gains, coverages = candidates.compute_gains(list(chain(*labels)), max_exponent)
        for region in regions:
            label = labels[region]
            if length == _MAX_LABEL_PHRASES - 1 and coverages[region] >= _MIN_COVERAGE:
                continue
            min_gain = min_ratio * first_gains[label[0]] if label else 0
            chosen = [phrases[index] for index in label]
            max_length = _MAX_LABEL_LENGTH + _EXTRA_LENGTH * (coverages[region] < _MIN_COVERAGE)
            eligible = (index for index in ranges[region] if gains[index] >= min_gain)
            for index in sorted(eligible, key=lambda i: -gains[i] * penalties[phrases[i].id]):
                if _can_extend(chosen, phrases[index], max_length):
                    label.append(index)
                    penalties[phrases[index].id] *= _REUSE_PENALTY
                    break
        regions = [region for region in regions if len(labels[region]) > length]
    return labels


def _add_context(label: list[Phrase], parent_phrases: Iterable[Phrase]) -> None:
    """Extend a subtopic's label of single words, such as "pending", by a phrase of its parent."""
    if len(label) < _MAX_LABEL_PHRASES - 1 and all(len(phrase.term_ids) == 1 for phrase in label):
        label += islice((phrase for phrase in parent_phrases if _can_extend(label, phrase)), 1)


def _make_distinct(
    label: list[Phrase], alternatives: list[Phrase], used_labels: set[frozenset[int]]
) -> None:
    """Extend `label` by one of `alternatives` if another region has the same phrases."""
    if frozenset(phrase.id for phrase in label) in used_labels:
        usable = (p for p in alternatives if not any(is_repetition(p, other) for other in label))
        label += islice(filterfalse(is_vague, usable), 1)
    used_labels.add(frozenset(phrase.id for phrase in label))


def _can_extend(label: list[Phrase], phrase: Phrase, max_length: int = _MAX_LABEL_LENGTH) -> bool:
    length = sum(len(other.text) + len(_SEPARATOR) for other in label) + len(phrase.text)
    fits = length <= max_length or not label
    return fits and not any(is_repetition(phrase, other) for other in label)
