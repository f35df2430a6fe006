"""A classifier as one NumPy `.npz` file: arrays and a JSON header, without pickle or documents."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from websom.analysis.analyzer import AnalyzerConfig
from websom.core.arrays import Array, QuantizedVectors, make_readonly
from websom.errors import InputError
from websom.learn.embeddings import Embedder
from websom.learn.features import TermFeatures, Vocabulary
from websom.learn.inputs import InputBuilder
from websom.learn.metadata_features import MetadataField
from websom.learn.network import DirectWeights, HiddenBlock, Network
from websom.learn.targets import Label, Task
from websom.maps.encoders import PROBE_TEXT, Encoder, EncoderReference
from websom.maps.word_map import WordMap

_FORMAT_VERSION = 1
_MIN_PROBE_SIMILARITY = 0.999


class ModelInfo(msgspec.Struct, frozen=True):
    """What the outputs mean. For regression, the number is `offset + scale * output`."""

    field: str
    task: Task
    classes: list[Label]
    offset: float
    scale: float
    metrics: dict[str, Any]


class Model(NamedTuple):
    """The state of a classifier."""

    info: ModelInfo
    builder: InputBuilder
    network: Network


class _VersionHeader(msgspec.Struct):
    classifier_format: int


class _Header(_VersionHeader):
    info: ModelInfo
    analyzer: AnalyzerConfig
    inputs: list[MetadataField]
    encoder: str | None
    encoder_probe: tuple[float, ...] | None
    embedding_smoothing: float
    embedding_weight: float
    block_count: int


def encode_model(model: Model) -> bytes:
    """Return the content of the file. Only the weights that were not pruned take space."""
    info, builder, network = model
    embedder, word_map = builder.embedder, builder.embedder.word_map
    header = _Header(
        _FORMAT_VERSION,
        info,
        builder.analyzer_config,
        builder.fields,
        builder.encoder.name if builder.encoder else None,
        builder.encoder_probe,
        embedder.smoothing,
        embedder.weight,
        len(network.blocks),
    )
    term_weights = sparse.csr_array(network.direct.sparse)
    arrays: dict[str, Any] = {
        "header": np.frombuffer(msgspec.json.encode(header), np.uint8),
        "words.hashes": builder.terms.words.hashes,
        "words.idfs": builder.terms.words.idfs,
        "bigrams.hashes": builder.terms.bigrams.hashes,
        "bigrams.idfs": builder.terms.bigrams.idfs,
        "word_map.shape": word_map.shape,
        "word_map.term_hashes": word_map.term_hashes,
        "word_map.term_weights": word_map.term_weights,
        "word_map.candidate_cells": word_map.candidate_cells,
        "word_map.candidate_similarities": word_map.candidate_similarities,
        "word_map.codes": word_map.codebook.codes,
        "word_map.scales": word_map.codebook.scales,
        "word_map.mean_embedding": word_map.mean_embedding,
        "anchors": embedder.anchors,
        "sparse.values": term_weights.data,
        "sparse.outputs": term_weights.indices.astype(np.uint16),
        "sparse.offsets": term_weights.indptr,
        "shared": network.direct.shared,
        "dense": network.direct.dense,
        "hidden.columns": network.hidden_columns,
    }
    for index, block in enumerate(network.blocks):
        arrays[f"hidden.{index}.weights"] = block.weights
        arrays[f"hidden.{index}.output_weights"] = block.output_weights
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def is_model_file(path: Path) -> bool:
    """Return whether `path` is an archive with the members of a classifier. Raises OSError."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {"header.npy", "words.hashes.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def decode_model(file: IO[bytes], name: str, encoder: Encoder | None) -> Model:
    """Read what `encode_model` returned.

    Args:
        file: The content.
        name: What error messages call `file`.
        encoder: The encoder to use instead of the recorded one, or None.

    Raises:
        InputError: `file` is not a classifier, is damaged, or has a newer format.
    """
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            arrays = {key: make_readonly(archive[key]) for key in archive}
        version = msgspec.json.decode(arrays["header"].data, type=_VersionHeader).classifier_format
        if version == _FORMAT_VERSION:
            header = msgspec.json.decode(arrays["header"].data, type=_Header)
            return Model(
                header.info,
                _assemble_builder(header, arrays, encoder),
                _assemble_network(header, arrays),
            )
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        AttributeError,
        NotImplementedError,
    ):
        raise InputError(f"{name} is not a saved classifier, or is damaged") from None
    raise InputError(f"{name} has the classifier format {version}; upgrade WEBSOM to read it")


def _assemble_builder(
    header: _Header, arrays: dict[str, Array], encoder: Encoder | None
) -> InputBuilder:
    words, bigrams = (
        Vocabulary(arrays[f"{name}.hashes"], arrays[f"{name}.idfs"])
        for name in ("words", "bigrams")
    )
    word_map = WordMap(
        shape=arrays["word_map.shape"],
        term_hashes=arrays["word_map.term_hashes"],
        term_weights=arrays["word_map.term_weights"],
        candidate_cells=arrays["word_map.candidate_cells"],
        candidate_similarities=arrays["word_map.candidate_similarities"],
        codebook=QuantizedVectors(arrays["word_map.codes"], arrays["word_map.scales"]),
        mean_embedding=arrays["word_map.mean_embedding"],
    )
    embedder = Embedder(
        word_map, arrays["anchors"], header.embedding_smoothing, header.embedding_weight
    )
    encoder = None if header.encoder is None else encoder or Encoder(header.encoder)
    if encoder and header.encoder_probe:
        probe = np.array([header.encoder_probe], np.float32)
        reference = EncoderReference([PROBE_TEXT], probe, _MIN_PROBE_SIMILARITY)
        encoder = encoder.with_references([reference])
    terms = TermFeatures(words, bigrams)
    return InputBuilder(
        header.analyzer, terms, embedder, header.inputs, encoder, header.encoder_probe
    )


def _assemble_network(header: _Header, arrays: dict[str, Array]) -> Network:
    offsets, shared = arrays["sparse.offsets"], arrays["shared"]
    entries = arrays["sparse.values"], arrays["sparse.outputs"], offsets
    term_weights = sparse.csr_array(entries, (len(offsets) - 1, len(shared)), copy=True)
    term_weights.check_format()
    blocks = [
        HiddenBlock(arrays[f"hidden.{index}.weights"], arrays[f"hidden.{index}.output_weights"])
        for index in range(header.block_count)
    ]
    direct = DirectWeights(term_weights.toarray(), shared, arrays["dense"])
    return Network(direct, arrays["hidden.columns"], blocks)
