"""Validate and encode documents, and write them as the documents file of a new segment."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from websom.analysis.token_stream import tokenize_fields
from websom.codec.doc_values import TEXT_VALUE, DocValues
from websom.codec.segment import SegmentDocuments
from websom.codec.stored_fields import CompressedBlocks, StoredFields, encode_stored_fields
from websom.core.arrays import (
    HashArray,
    IntArray,
    QuantizedVectors,
    StringArray,
    combine_hashes,
    compute_offsets,
    expand_row_indices,
    hash_bytes,
    make_readonly,
)
from websom.core.encoding import encode_utf8
from websom.core.json_values import to_json_value
from websom.document import Document, PositionalId
from websom.errors import InputError
from websom.store.directory import IndexDirectory
from websom.store.document_validation import normalize_documents
from websom.store.passage_writer import PassageLayout, build_passages

MAX_TEXT_BYTES = 2**29
_MAX_SEARCHABLE_VALUE_BYTES = 500  # longer metadata values are not tokenized
_ENCODING_CHUNK_SIZE = 256  # documents
_MIN_DISTINCTIVE_TEXT_BYTES = 80  # a shorter text is a duplicate only if its title matches too


class DocumentBatch(NamedTuple):
    """Validated and encoded documents, as columns sorted by id.

    Encoding is separate from writing, so that ingestion can compute the hashes and skip unchanged
    documents before it tokenizes them.
    """

    documents: list[Document]  # with metadata in JSON types
    source_ids: IntArray
    titles: list[bytes]
    texts: StringArray
    stored_fields: list[bytes]
    id_hashes: HashArray
    document_hashes: HashArray  # of the whole document, to detect a change
    text_hashes: HashArray  # of the text, to detect a duplicate

    @classmethod
    def from_documents(
        cls, documents: Sequence[Document], source_ids: Sequence[int]
    ) -> DocumentBatch:
        """Validate, sort, encode and hash documents.

        Args:
            documents: At least one document.
            source_ids: The source of each document.

        Returns:
            The batch. Documents with equal ids keep their order.

        Raises:
            InputError: An id, a title, a text or some metadata is invalid, or a text is too long.
        """
        documents = normalize_documents(documents)
        ids = [document.id for document in documents]
        order = sorted(range(len(ids)), key=ids.__getitem__)
        documents = [documents[index] for index in order]
        titles = [encode_utf8(document.title) for document in documents]
        texts, body_hashes = _encode_texts(documents)
        stored_fields = list(map(_encode_fields, documents))
        text_lengths = np.diff(texts.offsets)
        if text_lengths.max() > MAX_TEXT_BYTES:
            id = documents[text_lengths.argmax()].id
            raise InputError(f"{id!r} has over {MAX_TEXT_BYTES >> 20} MB of text; split it")

        id_hashes = hash_bytes(map(str.encode, ids))[order]
        title_and_body_hashes = combine_hashes(hash_bytes(titles), body_hashes)
        id_and_field_hashes = combine_hashes(id_hashes, hash_bytes(stored_fields))
        for index, document in enumerate(documents):
            if document.headings:
                id_and_field_hashes[index] ^= xxh3_64_intdigest(
                    ascii([*map(tuple, document.headings)]).encode()
                )
        is_whole_file = np.array([document.id == document.file for document in documents])
        ignores_title = (text_lengths >= _MIN_DISTINCTIVE_TEXT_BYTES) | is_whole_file
        return cls(
            documents=documents,
            source_ids=np.array(source_ids, np.int32)[order],
            titles=titles,
            texts=texts,
            stored_fields=stored_fields,
            id_hashes=id_hashes,
            document_hashes=combine_hashes(id_and_field_hashes, title_and_body_hashes),
            text_hashes=np.where(ignores_title, body_hashes, title_and_body_hashes),
        )

    def compute_version_keys(self) -> HashArray:
        """Return each document's key, as `DocumentVersions.compute_version_keys` defines it."""
        files, file_indices = _encode_file_names(self.documents)
        file_keys = combine_hashes(self.source_ids, files.compute_hashes()[file_indices])
        return combine_hashes(file_keys, self.document_hashes)

    def select(self, indices: IntArray) -> DocumentBatch:
        """Return the documents at the ascending `indices`."""
        index_list = indices.tolist()
        documents = [self.documents[index] for index in index_list]
        return DocumentBatch(
            documents=documents,
            source_ids=self.source_ids[indices],
            titles=[self.titles[index] for index in index_list],
            texts=_encode_texts(documents)[0],
            stored_fields=[self.stored_fields[index] for index in index_list],
            id_hashes=self.id_hashes[indices],
            document_hashes=self.document_hashes[indices],
            text_hashes=self.text_hashes[indices],
        )


def write_documents(
    directory: IndexDirectory,
    batch: DocumentBatch,
    layout: PassageLayout,
    encoder_vectors: QuantizedVectors,
) -> str:
    """Tokenize and compress a batch, and write it as a documents file.

    Args:
        directory: The index directory, whose write lock is held.
        batch: The documents of the segment.
        layout: Their passages.
        encoder_vectors: One row for each document and then for each passage, with no columns if
            there is no encoder.

    Returns:
        The name of the file.
    """
    ids = StringArray.from_strings([document.id for document in batch.documents])
    titles = StringArray.from_bytes(batch.titles)
    doc_values = DocValues.from_metadata([document.metadata for document in batch.documents])
    token_stream, separators = tokenize_fields(
        titles, batch.texts, _build_extra_field(batch, ids, doc_values)
    )
    passage_vectors = encoder_vectors.select(slice(ids.size, None))
    sections, passages, navigation, separator_offsets = build_passages(
        batch.documents, layout, passage_vectors, token_stream, separators
    )
    parents = [document.parent for document in batch.documents]
    has_parent = np.array(list(map(bool, parents)))
    id_order = np.argsort(batch.id_hashes, kind="stable").astype(np.int32)
    files, file_indices = _encode_file_names(batch.documents)
    record = SegmentDocuments(
        ids=ids,
        sorted_id_hashes=batch.id_hashes[id_order],
        sorted_id_doc_ids=id_order,
        titles=titles,
        blocks=CompressedBlocks.from_records(
            batch.stored_fields, separators, passages.doc_ids, separator_offsets
        ),
        document_hashes=batch.document_hashes,
        text_hashes=batch.text_hashes,
        parent_hashes=hash_bytes(map(encode_utf8, parents)) * has_parent,
        files=files,
        file_indices=file_indices,
        source_ids=batch.source_ids,
        doc_values=doc_values,
        token_stream=token_stream,
        sections=sections,
        passages=passages,
        navigation=navigation,
        encoder_vectors=encoder_vectors.select(slice(ids.size)),
        text_bytes=np.array([len(batch.texts.utf8) + len(titles.utf8)]),
    )
    return directory.write(record)


def _encode_texts(documents: Iterable[Document]) -> tuple[StringArray, HashArray]:
    """Return the texts and their hashes, without keeping a second copy of each text."""
    buffer = io.BytesIO()
    lengths = list[int]()
    hashes = [np.empty(0, np.uint64)]
    for chunk in batched(documents, _ENCODING_CHUNK_SIZE, strict=False):
        texts = [encode_utf8(document.text) for document in chunk]
        buffer.write(b"".join(texts))
        lengths += map(len, texts)
        hashes.append(hash_bytes(texts))
    utf8 = np.frombuffer(buffer.getvalue(), np.uint8)
    return StringArray(utf8, make_readonly(compute_offsets(lengths))), np.concatenate(hashes)


def _encode_file_names(documents: Sequence[Document]) -> tuple[StringArray, IntArray]:
    """Return the distinct file names, and each document's index into them."""
    index_by_file: dict[str, int] = {}
    indices = [index_by_file.setdefault(d.file, len(index_by_file)) for d in documents]
    return StringArray.from_strings(index_by_file), np.array(indices, np.int32)


def _build_extra_field(
    batch: DocumentBatch, ids: StringArray, doc_values: DocValues
) -> StringArray:
    """Join each document's id and short text metadata, which makes them searchable."""
    if any(type(document.id) is PositionalId for document in batch.documents):
        ids = StringArray.from_strings(
            "" if type(document.id) is PositionalId else document.id for document in batch.documents
        )
    is_short = np.diff(doc_values.values.offsets) <= _MAX_SEARCHABLE_VALUE_BYTES
    is_searchable = (doc_values.value_types == TEXT_VALUE) & is_short
    entry_values = expand_row_indices(doc_values.doc_offsets)
    doc_ids = doc_values.doc_ids
    is_kept = is_searchable[entry_values]
    if type_values := doc_values.get_field_slices().get("type"):
        # The file format that a reader records is not content.
        has_format = np.array([bool(d.file) and "source" in d.metadata for d in batch.documents])
        entries = slice(*doc_values.doc_offsets[[type_values.start, type_values.stop]])
        is_kept[entries] &= ~has_format[doc_ids[entries]]
    doc_ids, entry_values = doc_ids[is_kept], entry_values[is_kept]

    # The strings are each document's id, and then each value after its separator.
    values = doc_values.values
    prefix = np.tile(np.frombuffer(b"; ", np.uint8), values.size)
    strings = StringArray(
        np.concatenate([ids.utf8, np.insert(values.utf8, values.offsets[:-1].repeat(2), prefix)]),
        np.append(
            ids.offsets[:-1], len(ids.utf8) + values.offsets + 2 * np.arange(values.size + 1)
        ),
    )
    owners = np.append(np.arange(ids.size), doc_ids)
    string_indices = np.append(np.arange(ids.size), ids.size + entry_values)
    joined = strings.select(string_indices[np.argsort(owners, kind="stable")])
    offsets = joined.offsets[compute_offsets(np.bincount(owners))]
    return StringArray(joined.utf8, make_readonly(offsets))


def _encode_fields(document: Document) -> bytes:
    metadata = cast(dict[str, Any], document.metadata)
    fields = StoredFields(metadata, document.parent, document.pages, document.first_page)
    try:
        return encode_stored_fields(fields)
    except UnicodeEncodeError:  # a lone surrogate, which `to_json_value` replaces
        parent, metadata = to_json_value(document.parent), to_json_value(metadata)
        return _encode_fields(replace(document, parent=parent, metadata=metadata))
