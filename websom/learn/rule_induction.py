"""Induce rules from a decision tree.

After feature selection, a tree is grown and pruned by cost-complexity. As in C4.5, each path
becomes a rule and loses the conditions that it does not need. The rules are then chosen greedily by
the F1 of their union.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.stats import hypergeom
lazy from sklearn.tree import DecisionTreeClassifier

from websom.core.arrays import Array, BoolArray, select_top_k
from websom.learn.rule_features import (
    Literal,
    RangeColumn,
    Sample,
    TextColumns,
    select_metadata_columns,
)
from websom.search.request import SearchFilter
from websom.search.searcher import Searcher

_MAX_CONDITION_COUNT = 4
_LEAVES_PER_RULE, _MIN_LEAF_COUNT = 4, 16
_MARGINAL_COLUMN_COUNT = 16  # the best single columns join those that the first tree uses
_MIN_IMPURITY_REDUCTION = 0.002  # for each split, as a fraction of the root's impurity
_MAX_CONDITION_P_VALUE = 0.001  # each condition is the best of many
_MIN_F1_GAIN = 0.005  # for each condition of a further rule
_FIRST_RULE_COUNT = 16
_MIN_NUMERAL_LENGTH = 3  # a shorter number is not a useful condition
_MIN_LEAF_SHARE = 0.005  # of the target documents
# A rule must be unlikely to be the best of the candidates by chance, unless it is nearly exact.
_MAX_FALSE_DISCOVERIES, _EXACT_F1 = 0.01, 0.8
_CHOICES_PER_CONDITION, _CHOICES_PER_BOUND = 50, 20  # each multiplies the number of candidates

type _Conjunction = tuple[Literal, ...]


class RuleInducer:
    """Grows the trees, and simplifies and selects their rules, on a weighted sample."""

    def __init__(self, searcher: Searcher, sample: Sample, max_rules: int, criterion: str) -> None:
        self._searcher, self._sample = searcher, sample
        self._max_rules, self._criterion = max_rules, criterion
        self._masks: dict[Literal, BoolArray] = {}
        self._target_weights = sample.weights * sample.is_target
        self._target_weight = float(self._target_weights.sum())

    def induce_rules(self, fields: Sequence[str]) -> list[_Conjunction]:
        """Return the rules, the best first. They may test the metadata `fields`."""
        snapshot, sample = self._searcher.snapshot, self._sample
        values, ranges = select_metadata_columns(snapshot, sample, fields)
        text = TextColumns(snapshot, sample)
        dense = [*map(self._get_mask, values), *(column.ranks for column in ranges)]
        # Of equal columns the first is kept, so that a word is preferred to a phrase.
        literals = self._select_words(text, dense) + values
        by_mask = {self._get_mask(literal).tobytes(): literal for literal in reversed(literals)}
        columns: list[Literal | RangeColumn] = [*reversed(by_mask.values()), *ranges]
        if not columns:
            return []
        matrix = [self._get_mask(c) if isinstance(c, Literal) else c.ranks for c in columns]
        tree = self._fit_tree(np.column_stack(matrix).astype(np.float32))
        # Single conditions come first, so that they win a tie with the negation of their opposite.
        singles: list[_Conjunction] = [(c,) for c in columns if isinstance(c, Literal)]
        candidates = dict.fromkeys(singles)
        candidates |= dict.fromkeys(map(self._simplify_rule, _iter_paths(tree, columns)))
        test_count = text.candidate_count + len(columns)
        return self._select_rules([c for c in candidates if self._is_significant(c, test_count)])

    def estimate_f1(self, conjunctions: list[_Conjunction]) -> float:
        """Return the F1 of the union, without the matches that a word owes to metadata."""
        return self._compute_f1(
            np.logical_or.reduce(list(map(self._match_conjunction, conjunctions)))
        )

    def _select_words(self, text: TextColumns, dense: list[Array]) -> list[Literal]:
        """Return the text columns that a tree on all columns uses, and the best single ones."""
        sample = self._sample
        column_count = text.matrix.shape[1]
        if not column_count:
            return []
        matrix = sparse.hstack([text.matrix, *(sparse.csc_array(c[:, None]) for c in dense)])
        used = self._fit_tree(matrix.tocsc().astype(np.float32)).feature
        scores = sample.compute_association(text.matrix)
        columns = np.union1d(used, select_top_k(scores, _MARGINAL_COLUMN_COUNT))
        literals = []
        for column in columns[(columns >= 0) & (columns < column_count)].tolist():
            literal = text.get_literal(column)
            if literal.value.isdecimal() and len(literal.value) < _MIN_NUMERAL_LENGTH:
                continue
            literals.append(literal)
            # A filter also finds a word in the metadata, where the selection's own label may hold
            # it. So it counts only in the text if that makes it the weaker evidence.
            mask = self._get_mask(literal)
            if sample.compute_association(mask) > scores[column]:
                self._masks[literal] = mask & (text.matrix[:, [column]].toarray()[:, 0] > 0)
        return literals

    def _fit_tree(self, matrix: Any) -> Any:
        sample = self._sample
        rate = self._target_weight / sample.weights.sum()
        impurity = 2 * rate * (1 - rate)
        if self._criterion == "entropy":
            impurity = -rate * math.log2(rate) - (1 - rate) * math.log2(1 - rate)
        tree = DecisionTreeClassifier(
            criterion=self._criterion,
            max_leaf_nodes=max(_LEAVES_PER_RULE * self._max_rules, _MIN_LEAF_COUNT),
            min_samples_leaf=math.ceil(_MIN_LEAF_SHARE * sample.is_target.sum()),
            ccp_alpha=_MIN_IMPURITY_REDUCTION * impurity,
            random_state=0,
        )
        return tree.fit(matrix, sample.is_target, sample.weights).tree_

    def _get_mask(self, literal: Literal) -> BoolArray:
        if literal not in self._masks:
            if literal.operator == "exclude":
                return ~self._get_mask(literal._replace(operator="require"))
            mask = match_literals(self._searcher, (literal,))
            self._masks[literal] = mask[self._sample.doc_ids]
        return self._masks[literal]

    def _match_conjunction(self, literals: _Conjunction) -> BoolArray:
        return np.asarray(np.logical_and.reduce(list(map(self._get_mask, literals))))

    def _estimate_counts(self, mask: BoolArray) -> tuple[float, float]:
        """Estimate the target documents, and all documents, that `mask` stands for."""
        rows = np.flatnonzero(mask)
        return float(self._target_weights[rows].sum()), float(self._sample.weights[rows].sum())

    def _compute_f1(self, mask: BoolArray) -> float:
        hit_count, support = self._estimate_counts(mask)
        return 2 * hit_count / (support + self._target_weight)

    def _simplify_rule(self, literals: _Conjunction) -> _Conjunction:
        """Drop conditions while there are too many, or one adds no precision beyond chance."""

        @cache
        def estimate_precision(literals: _Conjunction) -> float:
            """Return a pessimistic estimate: the lower bound at one standard error (Wilson)."""
            hits, support = self._estimate_counts(self._match_conjunction(literals))
            standard_error = math.sqrt(max(hits * (support - hits), 0) / max(support, 1) + 0.25)
            return (hits + 0.5 - standard_error) / (support + 1)

        while len(literals) > 1:
            shorter = [literals[:i] + literals[i + 1 :] for i in range(len(literals))]
            best = max(shorter, key=estimate_precision)
            is_valid = len(literals) <= _MAX_CONDITION_COUNT and _is_expressible(literals)
            if is_valid and estimate_precision(best) < 0.99 * estimate_precision(literals):
                best = max(shorter, key=lambda rest: self._compute_p_value(literals, rest))
                if self._compute_p_value(literals, best) < _MAX_CONDITION_P_VALUE:
                    break
            literals = best
        return tuple(sorted(literals, key=lambda c: (c.operator in ("exclude", "ne"), c.field)))

    def _compute_p_value(self, literals: _Conjunction, rest: _Conjunction) -> float:
        """Return the chance that a random subset of the matches of `rest` is as precise."""
        is_target = self._sample.is_target
        matches, population = (
            is_target[self._match_conjunction(literals)],
            is_target[self._match_conjunction(rest)],
        )
        return float(
            hypergeom.sf(matches.sum() - 1, len(population), population.sum(), len(matches))
        )

    def _is_significant(self, literals: _Conjunction, test_count: int) -> bool:
        mask = self._match_conjunction(literals)
        is_target = self._sample.is_target
        hit_count = np.count_nonzero(mask & is_target)
        p_value = hypergeom.sf(hit_count - 1, len(mask), is_target.sum(), mask.sum())
        test_count *= _CHOICES_PER_CONDITION ** (len(literals) - 1)
        test_count *= _CHOICES_PER_BOUND ** sum(c.operator in ("gte", "lte") for c in literals)
        is_enriched = hit_count > mask.sum() * is_target.mean()
        return bool(
            p_value * test_count < _MAX_FALSE_DISCOVERIES
            or (is_enriched and self._compute_f1(mask) >= _EXACT_F1 > self._compute_f1(mask | True))
        )

    def _select_rules(self, candidates: list[_Conjunction]) -> list[_Conjunction]:
        """Select rules greedily from each of the best candidates, and return the best list."""
        rows = [np.flatnonzero(self._match_conjunction(literals)) for literals in candidates]
        offsets = np.cumsum([0, *map(len, rows)])
        if not offsets[-1]:
            return []
        shape = len(rows), len(self._sample.doc_ids)
        matrix = sparse.csr_array((np.ones(offsets[-1]), np.concatenate(rows), offsets), shape)
        costs = _MIN_F1_GAIN * np.array([len(literals) for literals in candidates])
        weights = np.column_stack([self._target_weights, self._sample.weights])

        def extend_greedily(index: int) -> tuple[float, list[int]]:
            chosen = list[int]()
            remaining = weights.copy()
            totals = np.array([0, self._target_weight])
            f1 = 0.0
            while len(chosen) < self._max_rules:
                chosen.append(index)
                totals += remaining[rows[index]].sum(axis=0)
                f1 = 2 * totals[0] / totals[1]
                remaining[rows[index]] = 0
                extended = totals + matrix @ remaining
                gains = 2 * extended[:, 0] / extended[:, 1] - f1 - costs
                if gains[index := int(gains.argmax())] <= 0:
                    break
            return f1 - costs[chosen].sum(), chosen

        hits, supports = (matrix @ weights).T
        scores = hits / (supports + self._target_weight)
        firsts = select_top_k(scores, _FIRST_RULE_COUNT).tolist()
        _, chosen = max(map(extend_greedily, firsts), key=lambda result: result[0])
        return [candidates[index] for index in sorted(chosen, key=lambda index: -scores[index])]


def _iter_paths(
    tree: Any, columns: list[Literal | RangeColumn], node: int = 0, path: _Conjunction = ()
) -> Iterator[_Conjunction]:
    """Yield the conditions of each node below `node` that is richer in targets than its parent."""
    if tree.children_left[node] < 0:
        return
    column = columns[tree.feature[node]]
    for is_above, child in (False, tree.children_left[node]), (True, tree.children_right[node]):
        literal: Literal | None
        if isinstance(column, Literal):
            literal = column if is_above else column.negate()
        else:
            literal = column.get_literal(tree.threshold[node], is_above)
        child_path = (*path, literal) if literal else path
        if child_path and tree.value[child, 0, 1] > min(
            tree.value[node, 0, 1], tree.value[0, 0, 1]
        ):
            yield child_path
        yield from _iter_paths(tree, columns, child, child_path)


def _is_expressible(literals: _Conjunction) -> bool:
    """Return whether a filter can hold `literals`: it has one bound or value for each operator."""
    keys = [(c.field, c.operator) for c in literals if c.field and c.operator != "ne"]
    return len(keys) == len(set(keys))


def build_filter(literals: _Conjunction) -> dict[str, Any]:
    """Return the arguments `where`, `require` and `exclude` that `literals` stand for."""
    arguments: dict[str, Any] = {"where": {}, "require": [], "exclude": []}
    for operator, value, field in literals:
        if not field:
            arguments[operator].append(value)
        elif operator in ("in", "ne"):
            arguments["where"].setdefault(field, {}).setdefault(operator, []).append(value)
        else:
            arguments["where"].setdefault(field, {})[operator] = value
    return arguments


def match_literals(searcher: Searcher, literals: _Conjunction) -> BoolArray:
    """Return by doc id whether the document is live and meets all `literals`."""
    return searcher.resolve_filter(SearchFilter.from_arguments(**build_filter(literals))).mask
