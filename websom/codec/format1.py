"""A reader of format version 1, for migration only. It shares no segment code with later formats.

Every function raises `StoreError` for a corrupt file, and `OSError` for an unreadable one.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard

from websom.codec.array_file import read_array_file
from websom.codec.errors import make_corruption_error
from websom.codec.legacy import FORMAT_1_RECORD_ARRAYS, FORMAT_1_SEGMENT_ARRAYS
from websom.codec.live_documents import LiveDocuments
from websom.codec.manifest import SegmentFiles
from websom.codec.records import assemble_record
from websom.codec.source_state import SourceState, fill_format_1_tombstones
from websom.core.arrays import Array, HashArray, IntArray, QuantizedVectors, StringArray
from websom.document import Document
from websom.maps.regions import Regions, TopicIds

_FIELD_COUNT, _TEXT_FIELD = 3, 1  # each document has tokens for its title, text and metadata
_FLAG_BITS = 2  # a token is `word_id << _FLAG_BITS | flags`
_ESCAPE_CODE = 0xF000  # a code from this value up holds the high bits of a two-code token
# The separators are the text with a marker byte for each token. These replacements turn them into
# a %-format string of the words. The markers are: word, space and word, and bigram without text.
_MARKER_FORMATS = (b"%", b"%%"), (b"\xff", b"%b"), (b"\xfe", b" %b"), (b"\xfd", b"%.0b")


class _StoredFields(msgspec.Struct, array_like=True):
    metadata: dict[str, Any] = {}
    parent: str = ""
    pages: tuple[int, ...] = ()
    first_page: int = 1


def read_record[Record: tuple[Any, ...]](path: Path, record_type: type[Record]) -> Record:
    """Return the content of the file `path` as `record_type`: Maps, Regions or SourceState."""
    arrays = _read_arrays(path, FORMAT_1_RECORD_ARRAYS[record_type])
    if record_type is SourceState:
        fill_format_1_tombstones(arrays)
    elif record_type is Regions:
        topics = TopicIds.from_partition(arrays["cell_regions"], path.name)
        arrays |= {f"topics.{name}": array for name, array in topics._asdict().items()}
    return assemble_record(record_type, arrays)


def read_vocabulary(
    directory: Path, files: SegmentFiles
) -> tuple[StringArray, IntArray, HashArray]:
    """Return the words of the segment `files` in `directory`, their frequencies and term hashes."""
    arrays = _read_segment_arrays(directory, files)
    term_hashes = arrays["term_hashes"][arrays["word_term_ids"]]
    return _get_strings(arrays, "words"), arrays["word_freqs"], term_hashes


def read_live_documents(directory: Path, files: SegmentFiles) -> LiveDocuments:
    """Return the live documents of the segment `files` in `directory`."""
    arrays = _read_segment_arrays(directory, files)
    doc_ids = np.arange(len(arrays["source_ids"]))
    if files.deletions is not None:
        doc_ids = doc_ids[np.unpackbits(arrays["deleted_docs"], count=len(doc_ids)) == 0]
    try:
        documents = _decode_documents(arrays, doc_ids)
    except TypeError, ValueError, zstandard.ZstdError, msgspec.DecodeError:
        path = directory / files.documents
        raise make_corruption_error(path, "has an invalid compressed block") from None
    encoder_vectors = QuantizedVectors(arrays["encoder_codes"], arrays["encoder_scales"])
    embeddings = QuantizedVectors(arrays["embedding_codes"], arrays["embedding_scales"])
    return LiveDocuments(
        documents=documents,
        source_ids=arrays["source_ids"][doc_ids],
        document_hashes=arrays["document_hashes"][doc_ids],
        encoder_vectors=encoder_vectors.select(doc_ids),
        embeddings=embeddings.select(arrays["doc_slots"][doc_ids]),
        cells=arrays["cells"][doc_ids],
        positions=arrays["positions"][doc_ids],
    )


def _read_arrays(path: Path, layout: dict[str, str]) -> dict[str, Array]:
    """Memory-map the arrays that are keys of `layout`, and return them under its values."""
    arrays = read_array_file(path).arrays
    if missing_names := layout.keys() - arrays.keys():
        raise make_corruption_error(path, f"lacks the array {min(missing_names)!r}")
    return {target: arrays[name] for name, target in layout.items()}


def _read_segment_arrays(directory: Path, files: SegmentFiles) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for field, layout in FORMAT_1_SEGMENT_ARRAYS.items():
        if file_name := getattr(files, field):
            arrays |= _read_arrays(directory / file_name, layout)
    return arrays


def _get_strings(arrays: dict[str, Array], name: str) -> StringArray:
    return StringArray(arrays[f"{name}.utf8"], arrays[f"{name}.offsets"])


def _decode_documents(arrays: dict[str, Array], doc_ids: IntArray) -> list[Document]:
    ids, titles, files = (_get_strings(arrays, n).to_list() for n in ("ids", "titles", "files"))
    words = np.array(_get_strings(arrays, "words").to_bytes(), object)
    word_ids, token_offsets = _decode_tokens(arrays["token_codes"], arrays["token_offsets"])
    text_ranges = list(pairwise(token_offsets.tolist()))[_TEXT_FIELD::_FIELD_COUNT]
    dictionary = arrays["block_dictionary"].tobytes()
    decompressor = zstandard.ZstdDecompressor(
        zstandard.ZstdCompressionDict(dictionary) if dictionary else None
    )
    block_data = arrays["block_data"].data
    block_offsets = arrays["block_offsets"].tolist()

    def decode_document(doc_id: int) -> Document:
        frame = block_data[block_offsets[doc_id] : block_offsets[doc_id + 1]]
        encoded_fields, _, template = decompressor.decompress(frame).partition(b"\n")
        for marker, replacement in _MARKER_FORMATS:
            template = template.replace(marker, replacement)
        text = template % tuple(words[word_ids[slice(*text_ranges[doc_id])]].tolist())
        fields = msgspec.json.decode(encoded_fields, type=_StoredFields)
        return Document(
            ids[doc_id],
            text.decode(),
            titles[doc_id],
            fields.metadata,
            file=files[arrays["file_indices"][doc_id]],
            pages=fields.pages,
            first_page=fields.first_page,
            parent=fields.parent,
        )

    return list(map(decode_document, doc_ids.tolist()))


def _decode_tokens(codes: Array, code_offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the word id of each token, and `code_offsets` converted to token offsets."""
    # The second code of a token can have any value, so in a run of consecutive high codes only
    # every other one is an escape code.
    high_indices = np.flatnonzero(codes >= _ESCAPE_CODE)
    is_run_start = np.diff(high_indices, prepend=-2) > 1
    run_starts = np.maximum.accumulate(high_indices * is_run_start)
    escape_indices = high_indices[(high_indices - run_starts) % 2 == 0]
    tokens = codes.astype(np.int32)
    tokens[escape_indices + 1] |= (tokens[escape_indices] - _ESCAPE_CODE) << 16
    token_offsets = code_offsets - escape_indices.searchsorted(code_offsets)
    return np.delete(tokens, escape_indices) >> _FLAG_BITS, token_offsets
