"""Stored fields: one Zstandard block for each document, compressed with a shared dictionary.

Reading a document decompresses only its own block. A block holds the stored fields as one line of
JSON, followed by the text's separators: all of the text except its words, which the token stream
holds. A document with several passages has its separators in one further block for each passage,
so that reading a passage does not depend on the document's length.
"""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard

from websom.core.arrays import ByteArray, IntArray, StringArray, narrow_offsets

_COMPRESSION_LEVEL = 1
_DICTIONARY_BYTES = 2**14
_TRAINING_BYTES = 2**18  # the target size of all dictionary training samples together
_MAX_SAMPLE_BYTES = 4096
_MIN_TRAINING_BLOCKS = 100
_SIZE_ESTIMATE_STRIDE = 16


class StoredFields(msgspec.Struct, omit_defaults=True, array_like=True, gc=False):
    """The `Document` attributes that have no array of their own.

    They are encoded as a JSON array, so the field order is part of the format.
    """

    metadata: dict[str, Any] = {}
    parent: str = ""
    pages: tuple[int, ...] = ()
    first_page: int = 1


_encode_json = msgspec.json.Encoder().encode
decode_stored_fields = msgspec.json.Decoder(StoredFields).decode  # raises a ValueError


def encode_stored_fields(fields: StoredFields) -> bytes:
    """Encode stored fields. Document hashes cover the result, so it must never change.

    Args:
        fields: The fields, with metadata in JSON types.

    Returns:
        One line of JSON.

    Raises:
        UnicodeEncodeError: If a string holds a lone surrogate.
    """
    return _encode_json(fields)


class CompressedBlocks(NamedTuple):
    """The compressed blocks of a segment."""

    dictionary: ByteArray  # empty if the blocks were compressed without one
    data: ByteArray
    offsets: IntArray  # into `data`, for each document and then for each passage

    @classmethod
    def from_records(
        cls,
        encoded_fields: Sequence[bytes],
        separators: StringArray,
        passage_doc_ids: IntArray,
        passage_offsets: IntArray,
    ) -> CompressedBlocks:
        """Compress one block for each document and for each passage.

        Args:
            encoded_fields: Each document's result of `encode_stored_fields`.
            separators: Each document's separators, as `tokenize_fields` returns them.
            passage_doc_ids: Each passage's document.
            passage_offsets: Where each passage starts in `separators.utf8`.

        Returns:
            The blocks of the documents, then those of the passages.
        """
        doc_separators = separators.to_bytes()
        for doc in np.unique(passage_doc_ids).tolist():
            doc_separators[doc] = b""
        blocks = list(map(b"\n".join, zip(encoded_fields, doc_separators, strict=True)))
        doc_stops = separators.offsets[passage_doc_ids + 1]
        stops = np.minimum(np.append(passage_offsets[1:], doc_stops[-1:]), doc_stops)
        spans = zip(passage_offsets.tolist(), stops.tolist(), strict=True)
        blocks += [b"\n" + separators.utf8.data[start:stop] for start, stop in spans]
        dictionary = _train_dictionary(blocks)
        compressor = zstandard.ZstdCompressor(
            _COMPRESSION_LEVEL, _load_dictionary(dictionary), write_dict_id=False
        )
        # One call for all blocks, which runs without the GIL.
        frames = compressor.multi_compress_to_buffer(blocks)  # type: ignore[arg-type]
        joined = StringArray.from_bytes([frames[index].tobytes() for index in range(len(blocks))])
        return cls(np.frombuffer(dictionary, np.uint8), joined.utf8, narrow_offsets(joined.offsets))


class BlockReader(threading.local):
    """Decodes `CompressedBlocks`. Thread-local, because a decompressor is not thread-safe."""

    def __init__(self, blocks: CompressedBlocks) -> None:
        self._data, self._offsets = blocks.data.data, blocks.offsets.data
        self._last_block = -1  # cached, since a hit reads its block twice
        self._last_result = b"", b""
        dictionary = _load_dictionary(blocks.dictionary.tobytes())
        self._decompress = zstandard.ZstdDecompressor(dictionary).decompress

    def read_block(self, block: int) -> tuple[bytes, bytes]:
        """Return the encoded fields and the separators in one block.

        Raises:
            ValueError: If the block is corrupt.
        """
        if block == self._last_block:
            return self._last_result
        try:
            content = self._decompress(self._data[self._offsets[block] : self._offsets[block + 1]])
        except zstandard.ZstdError as error:
            raise ValueError(f"block {block} is corrupt: {error}") from error
        encoded_fields, _, separators = content.partition(b"\n")
        self._last_block = block
        self._last_result = (encoded_fields, separators)
        return encoded_fields, separators


def _train_dictionary(blocks: Sequence[bytes]) -> bytes:
    """Return a Zstandard dictionary, or b"" if there is too little data to benefit from one."""
    estimated_bytes = _SIZE_ESTIMATE_STRIDE * sum(
        min(len(block), _MAX_SAMPLE_BYTES) for block in blocks[::_SIZE_ESTIMATE_STRIDE]
    )
    if len(blocks) < _MIN_TRAINING_BLOCKS or estimated_bytes < 4 * _DICTIONARY_BYTES:
        return b""
    stride = estimated_bytes // _TRAINING_BYTES + 1
    samples = [block[:_MAX_SAMPLE_BYTES] for block in blocks[::stride]]
    try:
        return zstandard.train_dictionary(
            _DICTIONARY_BYTES, list(samples), k=200, d=6, f=18, steps=1, level=_COMPRESSION_LEVEL
        ).as_bytes()
    except zstandard.ZstdError:  # the samples are too dissimilar, or too uniform
        return b""


def _load_dictionary(dictionary: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(dictionary) if dictionary else None
