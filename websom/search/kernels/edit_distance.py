"""The error model: an optimal string alignment distance, weighted by the plausibility of each edit.

A cost is -ln P(the word is typed with this edit), for a word that is mistyped about once in 30.
"""

import itertools

import numpy as np

from websom.core.arrays import ByteArray, FloatArray
from websom.core.jit import compile_inline

# Each edit adds this too, so that one number holds both the edit count and the cost.
EDIT_UNIT = 64.0

_OMISSION, _DOUBLE_LETTER_OMISSION, _TRANSPOSITION = 6.5, 5.0, 6.3
_REPETITION, _PLAUSIBLE_INSERTION, _INSERTION = 6.5, 8.3, 9.3
_PHONETIC_SUBSTITUTION, _KEYBOARD_SUBSTITUTION, _SUBSTITUTION = 7.5, 8.0, 9.8
_FIRST_LETTER_PENALTY = 1.5
_KEYBOARD_ROWS = "qwertyuiop", "asdfghjkl", "zxcvbnm"
_PHONETIC_GROUPS = "aeiouy", "ckq", "csz", "sx", "ct", "gj", "fv", "fp", "vw", "bp", "dt", "mn"


def _build_substitution_costs() -> FloatArray:
    """Return the cost of typing one symbol for another, for all 128 x 128 pairs of ASCII."""
    costs = np.full((128, 128), _SUBSTITUTION, np.float32)
    positions = {
        ord(key): (row, column + row / 2)
        for row, keys in enumerate(_KEYBOARD_ROWS)
        for column, key in enumerate(keys)
    }
    for (first, (row, x)), (second, (other_row, other_x)) in itertools.permutations(
        positions.items(), 2
    ):
        if abs(row - other_row) <= 1 and abs(x - other_x) <= 1:
            costs[first, second] = _KEYBOARD_SUBSTITUTION
    for group in _PHONETIC_GROUPS:
        costs[np.ix_(list(group.encode()), list(group.encode()))] = _PHONETIC_SUBSTITUTION
    return costs


_SUBSTITUTION_COSTS = _build_substitution_costs()


@compile_inline
def _get_substitution_cost(typed: int, intended: int) -> float:
    if typed >= 128 or intended >= 128:  # no layout is known for other alphabets
        return _KEYBOARD_SUBSTITUTION + 1
    return float(_SUBSTITUTION_COSTS[typed, intended])


@compile_inline
def _get_insertion_cost(typed: ByteArray, index: int) -> float:
    """Return the cost of `typed[index]` as an inserted symbol, given its neighbors."""
    cost = _INSERTION
    for neighbor in range(index - 1, index + 2, 2):
        if 0 <= neighbor < len(typed):
            if typed[neighbor] == typed[index]:
                return _REPETITION
            if _get_substitution_cost(typed[index], typed[neighbor]) < _SUBSTITUTION:
                cost = _PLAUSIBLE_INSERTION
    return cost


@compile_inline
def compute_edit_cost(
    typed: ByteArray, word: ByteArray, max_edits: int, is_prefix: bool, table: FloatArray
) -> float:
    """Align `typed` with `word`, in a band around the diagonal. Callable only from a kernel.

    Args:
        typed: The symbols that were typed.
        word: The symbols of the intended word.
        max_edits: The maximum number of edits.
        is_prefix: Whether any end of `word` may be left untyped at no cost.
        table: Scratch space of more than `len(typed)` rows and `len(word)` columns.

    Returns:
        `EDIT_UNIT * edit count + cost`, or infinity if more than `max_edits` edits are needed.
    """
    limit = EDIT_UNIT * (max_edits + 1)
    row_min = 0.0
    cost = 0.0
    for i in range(len(typed) + 1):
        insertion = EDIT_UNIT + _get_insertion_cost(typed, i - 1) if i else 0.0
        row_min = np.inf
        for j in range(max(i - max_edits, 0), min(i + max_edits, len(word)) + 1):
            cost = np.inf if i or j else 0.0
            if i and j:
                cost = table[i - 1, j - 1]
                if typed[i - 1] != word[j - 1]:
                    cost += EDIT_UNIT + _get_substitution_cost(typed[i - 1], word[j - 1])
                    if (
                        i > 1
                        and j > 1
                        and typed[i - 1] == word[j - 2]
                        and typed[i - 2] == word[j - 1]
                    ):
                        cost = min(cost, table[i - 2, j - 2] + EDIT_UNIT + _TRANSPOSITION)
            if i and j < i + max_edits:
                cost = min(cost, table[i - 1, j] + insertion)
            if j and j > i - max_edits:
                is_double = j > 1 and word[j - 1] == word[j - 2]
                omission = _DOUBLE_LETTER_OMISSION if is_double else _OMISSION
                cost = min(cost, table[i, j - 1] + EDIT_UNIT + omission)
            table[i, j] = cost
            row_min = min(row_min, cost)
        if row_min >= limit:
            return np.inf
    cost = row_min if is_prefix else cost
    return cost + _FIRST_LETTER_PENALTY * (typed[0] != word[0]) if cost < limit else np.inf
