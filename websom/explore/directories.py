"""The directories of the documents' source files, as a hierarchical facet."""

from collections import Counter

import numpy as np

from websom.core.arrays import BoolArray
from websom.core.field_values import fold_text
from websom.search.facets import FacetValue, FieldOrdinals

SOURCE_FIELD = "source"


class DirectoryFacet:
    """The directory of each value of a field of paths.

    Args:
        ordinals: The field, whose paths have "/" as the separator.
    """

    def __init__(self, ordinals: FieldOrdinals) -> None:
        self._ordinals = ordinals
        paths = map(ordinals.get_value, range(len(ordinals.doc_freqs)))
        indices: dict[str, int] = {}
        self._directory_indices = np.array(
            [indices.setdefault(path[: path.rfind("/") + 1], len(indices)) for path in paths],
            np.int64,
        )
        self._directories = [directory.split("/")[:-1] for directory in indices]

    def count_children(self, parent: str, doc_mask: BoolArray) -> list[FacetValue]:
        """Count documents by the subdirectory of `parent` in which they lie, at any depth.

        Args:
            parent: A directory with its trailing "/", or "" for the top level.
            doc_mask: For each doc id, whether to count it.

        Returns:
            Each subdirectory's path with a trailing "/", by descending count. Case is ignored, as
            it is by a `prefix` condition.
        """
        counts = np.bincount(self._directory_indices, self._ordinals.count_documents(doc_mask))
        depth = parent.count("/")
        folded_parent = fold_text(parent)
        paths: dict[str, str] = {}
        child_counts: Counter[str] = Counter()
        for index in np.flatnonzero(counts).tolist():
            if len(parts := self._directories[index]) > depth:
                path = "/".join(parts[: depth + 1]) + "/"
                if (folded := fold_text(path)).startswith(folded_parent):
                    child_counts[paths.setdefault(folded, path)] += int(counts[index])
        ordered = sorted(child_counts.items(), key=lambda item: (-item[1], item[0]))
        return [FacetValue(path, count) for path, count in ordered]
