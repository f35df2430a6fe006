"""The color palettes, and the assignment of colors to documents by a metadata field."""

from typing import NamedTuple

import numpy as np

from websom.core.arrays import BoolArray, IntArray, select_top_k
from websom.search.facets import FieldOrdinals

# The Okabe-Ito palette, which stays distinct under each common type of color blindness. It is
# sorted by hue, and its yellow is darkened to show on white.
TOPIC_COLORS = ("#0072b2", "#56b4e9", "#009e73", "#d9c623", "#e69f00", "#d55e00", "#cc79a7")
TOPIC_COLOR_PENALTIES = (0, 0, 0, 3, 0, 1, 0)  # the cost of using each; yellow shows density worst
# No larger palette is colorblind-safe, so the page can also isolate one value of the legend.
CATEGORICAL_COLORS = (
    *(TOPIC_COLORS[index] for index in (0, 4, 2, 6, 1, 5, 3)),
    *("#5b3fa8", "#882255", "#8a9a2b", "#7ad9c4", "#8c5a2b", "#ffb3a1", "#1f5f46"),
    *("#b9a5f0", "#e0337c", "#27408b", "#b5dc72", "#a63fc4", "#2f8f9d"),
)
# Lightness increases monotonically, so the order is visible without the hue.
SEQUENTIAL_COLORS = ("#46327e", "#3b5b9a", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#f4dc2a")
OTHER_COLOR = "#a3a8b0"
SIMILARITY_COLOR = "#e8590c"


class FieldColoring(NamedTuple):
    """The color classes of the documents. The last class is "other or none".

    Attributes:
        doc_classes: The class in whose color each doc id is drawn.
        doc_class_bits: For each doc id, a bit set of all classes that it has a value of.
        labels: The legend label of each class.
        colors: The hex color of each class.
        is_ordered: Whether the classes are ascending ranges of numbers or dates.
        is_sparse: Whether most documents lack the field, as they usually lack tags.
    """

    doc_classes: IntArray
    doc_class_bits: IntArray
    labels: list[str]
    colors: list[str]
    is_ordered: bool
    is_sparse: bool

    def count_classes(
        self, doc_mask: BoolArray, doc_groups: IntArray, group_count: int
    ) -> IntArray:
        """Count the documents that have a value of each class.

        Args:
            doc_mask: For each doc id, whether to count it.
            doc_groups: For each doc id, its group, such as its hexagon.
            group_count: The number of groups.

        Returns:
            The counts, with shape (groups, classes).
        """
        class_count = len(self.labels)
        counts = np.zeros(group_count * class_count, np.int64)
        bits = self.doc_class_bits[doc_mask]
        offsets = doc_groups[doc_mask] * class_count
        while len(bits):  # each pass takes one class of each document
            classes = _get_highest_bits(bits)
            counts += np.bincount(offsets + classes, minlength=len(counts))
            bits = bits ^ 1 << classes
            bits, offsets = bits[bits > 0], offsets[bits > 0]
        return counts.reshape(group_count, class_count)


def compute_field_coloring(field: FieldOrdinals) -> FieldColoring:
    """Color text by its most frequent values, and numbers and dates by quantile bins.

    A multi-valued document counts in each of its classes. Its point is drawn in the last one,
    which for text is the rarest, since a value that most documents have would hide all others.
    """
    is_ordered = field.value_type != "text"
    if is_ordered:
        ordinal_classes, labels = _bin_by_quantile(field)
        color_indices = np.linspace(0, len(SEQUENTIAL_COLORS) - 1, len(labels)).round().astype(int)
        colors = [SEQUENTIAL_COLORS[index] for index in color_indices]
    else:
        ordinal_classes, labels = _classify_by_frequency(field)
        colors = list(CATEGORICAL_COLORS[: len(labels)])
    other_bit = 1 << len(labels)
    ordinal_bits = ((1 << ordinal_classes) % other_bit).astype(np.int32)
    bits = np.zeros(field.max_doc, np.int32)
    np.bitwise_or.at(bits, field.occurrence_doc_ids, ordinal_bits[field.occurrence_ordinals])
    bits[bits == 0] = other_bit
    highest_bits = _get_highest_bits(bits).astype(np.int8)
    is_sparse = 2 * int(field.doc_freqs.sum()) < field.max_doc
    labels = [*labels, "other or none"]
    colors = [*colors, OTHER_COLOR]
    return FieldColoring(highest_bits, bits, labels, colors, is_ordered, is_sparse)


def _get_highest_bits(bit_sets: IntArray) -> IntArray:
    return np.asarray(np.frexp(bit_sets)[1] - 1)


def _classify_by_frequency(field: FieldOrdinals) -> tuple[IntArray, list[str]]:
    """Return each ordinal's class and the class labels: one class for each frequent value."""
    top_ordinals = select_top_k(field.doc_freqs, len(CATEGORICAL_COLORS))
    top_ordinals = top_ordinals[field.doc_freqs[top_ordinals] > 0]
    ordinal_classes = np.full(len(field.doc_freqs), len(top_ordinals))
    ordinal_classes[top_ordinals] = np.arange(len(top_ordinals))
    return ordinal_classes, list(map(field.get_value, top_ordinals))


def _bin_by_quantile(field: FieldOrdinals) -> tuple[IntArray, list[str]]:
    """Return each ordinal's class and the class labels: ranges of about equal document count."""
    ordinals = np.argsort(field.numbers)
    ordinals = ordinals[np.isfinite(field.numbers[ordinals]) & (field.doc_freqs[ordinals] > 0)]
    numbers, doc_freqs = field.numbers[ordinals], field.doc_freqs[ordinals]
    bins = np.arange(len(ordinals))
    if len(ordinals) > len(SEQUENTIAL_COLORS):
        bins = (np.cumsum(doc_freqs) - doc_freqs) * len(SEQUENTIAL_COLORS) // doc_freqs.sum()
    _, bin_starts, bins = np.unique(bins, return_index=True, return_inverse=True)
    ordinal_classes = np.full(len(field.doc_freqs), len(bin_starts))
    ordinal_classes[ordinals] = bins
    bin_stops = np.append(bin_starts[1:], len(ordinals))
    labels = []
    for minimum, maximum in zip(numbers[bin_starts], numbers[bin_stops - 1], strict=True):
        first, last = field.format_number(minimum), field.format_number(maximum)
        labels.append(first if first == last else f"{first} – {last}")
    return ordinal_classes, labels
