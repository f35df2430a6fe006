"""The first stage: read shards, and write their new documents to segments.

Nothing here depends on a language or a map, so retraining never reads a source.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from websom.codec.manifest import NO_SOURCE_ID
from websom.concurrency.thread_pool import iter_parallel_map, raise_if_cancelled
from websom.core.arrays import (
    HashArray,
    is_in_sorted,
)
from websom.document import Document
from websom.indexing.checkpoints import run_with_checkpoint
from websom.indexing.context import WriteContext
from websom.indexing.report import ProgressTracker
from websom.indexing.shards import (
    DOCUMENT_OVERHEAD_BYTES,
    MAX_SHARD_BYTES,
    MIN_SHARD_BYTES,
    TARGET_SHARD_COUNT,
    Shard,
    compute_shard_bytes,
    plan_shards,
)
from websom.maps.encoders import Encoder
from websom.readers import IN_PROCESS_FORMATS, Note, Problem, ProblemReason, ReadItem
from websom.store.directory import IndexDirectory
from websom.store.encoder_vectors import collect_encoder_vectors
from websom.store.passage_writer import PassageLayout
from websom.store.segment_writer import DocumentBatch, write_documents
from websom.sync.change_detection import ChangedFile
from websom.sync.id_prefixing import PrefixTask
from websom.sync.sources import SourceProblem
from websom.sync.synchronizer import IngestResult

MIN_OFFLOAD_BYTES = 2**23  # a smaller shard is done before a worker process has started
_PROGRESS_INTERVAL_BYTES = 2**16
_MAX_PENDING_SEGMENTS = 4  # of one stream, which are written while the next is read
_LOOKAHEAD_RATIO = 1.5  # of a segment, read before it is cut, so that the last one is not tiny


class IngestStage:
    """The synchronizer's `IngestStep`: distributes shards over the executor.

    Args:
        directory: Where the segments are written.
        context: The executor and the progress tracker.
        encoder: Embeds the documents that have no vector, if given.
        items: Documents that were given directly. They are ingested in this process.
    """

    def __init__(
        self,
        directory: IndexDirectory,
        context: WriteContext,
        encoder: Encoder | None,
        items: Iterable[ReadItem] = (),
    ) -> None:
        self._context, self._items = context, items
        self._ingester = ShardIngester(directory, encoder, context.progress)

    def ingest_files(
        self, files: Sequence[ChangedFile], known_keys: HashArray
    ) -> list[IngestResult]:
        """Ingest `items` and then `files`, skipping the sorted version keys `known_keys`."""
        context = self._context
        shards = plan_shards(files)
        end_offsets = list(accumulate(shard.text_bytes for shard in shards))
        context.progress.start_stage("Reading", end_offsets[-1] if shards else None)
        results = [self._ingester.ingest_items((NO_SOURCE_ID, item) for item in self._items)]
        if not shards:
            return results
        with context.executor.share_array(known_keys) as get_known_keys:
            ingester = replace(
                self._ingester,
                get_known_keys=get_known_keys,
                known_keys_hash=xxh3_64_hexdigest(known_keys.data),
            )
            ingest_shard = context.allow_offloading(ingester.ingest_shard, ingester.can_offload)
            shard_results = context.executor.map(ingest_shard, shards)
            for result, end_offset in zip(shard_results, end_offsets, strict=True):
                results.append(result)
                context.progress.advance(0, min_done=end_offset)
        return results

    def ingest_prefixed(
        self, tasks: Sequence[PrefixTask], known_keys: HashArray
    ) -> list[IngestResult]:
        """Ingest the documents of `tasks`, skipping the sorted version keys `known_keys`."""
        executor = self._context.executor
        with executor.share_array(known_keys) as get_known_keys:
            ingester = replace(self._ingester, get_known_keys=get_known_keys)
            return list(executor.map(ingester.ingest_prefix_task, tasks))


class _ShardCheckpoint(NamedTuple):
    """An `IngestResult` for JSON, which would encode a `Problem` without its `reason`."""

    document_files: list[str]
    seen_keys: list[bytes]
    problems: list[tuple[int, str, str, bool, str]]  # source id, file, cause, failed, reason name
    notes: list[Note]

    @classmethod
    def from_result(cls, result: IngestResult) -> _ShardCheckpoint:
        rows = [
            (source_id, *problem, problem.reason.name) for source_id, problem in result.problems
        ]
        return cls(result.document_files, result.seen_keys, rows, result.notes)

    def to_result(self) -> IngestResult:
        problems = [
            SourceProblem(source_id, Problem(file, cause, failed, ProblemReason[reason]))
            for source_id, file, cause, failed, reason in self.problems
        ]
        return IngestResult(self.document_files, self.seen_keys, problems, self.notes)


type _Part = tuple[list[Document], list[int]]  # a segment's documents, and their source ids


class _Buffer(NamedTuple):
    """Documents that are read but not written."""

    documents: list[Document]
    source_ids: list[int]
    end_offsets: list[int]  # the cumulative sizes of the documents, from the start of the input

    def pop_part(self, count: int) -> _Part:
        """Remove and return the first `count` documents."""
        part = self.documents[:count], self.source_ids[:count]
        del self.documents[:count], self.source_ids[:count], self.end_offsets[:count]
        return part


def _get_no_keys() -> HashArray:
    return np.empty(0, np.uint64)


@dataclass(frozen=True)
class ShardIngester:
    """The picklable task of the ingest stage, which runs on a thread, a process or a cluster."""

    directory: IndexDirectory
    encoder: Encoder | None
    progress: ProgressTracker
    get_known_keys: Callable[[], HashArray] = _get_no_keys  # the sorted version keys to skip
    known_keys_hash: str = ""  # for the checkpoint key

    def can_offload(self, shard: Shard) -> bool:
        """Return whether `shard` gains from a worker process.

        Most formats have parser processes already, and an encoder must be loaded only once.
        """
        is_in_process = all(split.format in IN_PROCESS_FORMATS for split in shard.splits)
        return is_in_process and self.encoder is None and shard.text_bytes >= MIN_OFFLOAD_BYTES

    def ingest_shard(self, shard: Shard) -> IngestResult:
        """Read and ingest `shard`, or resume from its checkpoint."""

        def run_task() -> _ShardCheckpoint:
            is_whole_file = len(shard.splits) == 1 and not shard.splits[0].stop
            items = shard.read_items(self.progress)
            result = self.ingest_items(items, not is_whole_file, shard.text_bytes)
            return _ShardCheckpoint.from_result(result)

        # Two models can share a name. A build probes its model, and an update verifies it.
        model = self.encoder and (self.encoder.name, self.encoder.probe)
        inputs = "ingest", shard, self.known_keys_hash, model
        checkpoint = run_with_checkpoint(
            self.directory, run_task, _ShardCheckpoint, inputs, shard.text_bytes
        )
        return checkpoint.to_result()

    def ingest_prefix_task(self, task: PrefixTask) -> IngestResult:
        """Ingest the documents of a segment again, with their id prefixes."""
        return self.ingest_items(task.read_documents(), is_planned=True)

    def ingest_items(
        self,
        items: Iterable[tuple[int, ReadItem]],
        is_planned: bool = False,
        estimated_bytes: int = 0,
    ) -> IngestResult:
        """Write the new documents among `items` to segments.

        Args:
            items: Each item with its source id.
            is_planned: Whether the input was already cut to the size of a shard. Otherwise it is
                divided as it arrives, and its segments are written while it is read.
            estimated_bytes: The expected amount of text, or 0 if that is unknown.
        """
        result = IngestResult(document_files=[], seen_keys=[], problems=[], notes=[])
        buffer = _Buffer([], [], [])
        parts = self._iter_parts(items, is_planned, estimated_bytes, buffer, result)

        def iter_written() -> Iterator[tuple[str | None, bytes]]:
            for part in parts:
                if buffer.documents:
                    remaining = chain([part], parts)
                    yield from iter_parallel_map(
                        self._write_segment, remaining, _MAX_PENDING_SEGMENTS
                    )
                else:  # on this thread, where an encoder can be interrupted
                    yield self._write_segment(part)

        for file_name, seen_keys in iter_written():
            if file_name is not None:
                result.document_files.append(file_name)
            result.seen_keys.append(seen_keys)
        return result

    def _iter_parts(
        self,
        items: Iterable[tuple[int, ReadItem]],
        is_planned: bool,
        estimated_bytes: int,
        buffer: _Buffer,
        result: IngestResult,
    ) -> Iterator[_Part]:
        """Yield the documents of each segment, through `buffer`. Other items go to `result`."""

        def get_segment_bytes(total_bytes: int) -> int:
            return MAX_SHARD_BYTES if is_planned else compute_shard_bytes(total_bytes)

        size = reported_size = start = 0
        if estimated_bytes < TARGET_SHARD_COUNT * MIN_SHARD_BYTES:  # wait for the actual size
            estimated_bytes = TARGET_SHARD_COUNT * MAX_SHARD_BYTES
        for source_id, item in items:
            if isinstance(item, Document):  # its text is not validated yet
                size += DOCUMENT_OVERHEAD_BYTES + (
                    len(item.text) if isinstance(item.text, str) else 0
                )
                buffer.documents.append(item)
                buffer.source_ids.append(source_id)
                buffer.end_offsets.append(size)
                if size - reported_size > _PROGRESS_INTERVAL_BYTES:
                    self.progress.advance((size - reported_size) // 2)  # writing is the other half
                    reported_size = size
                    segment_bytes = get_segment_bytes(max(estimated_bytes, size))
                    if size - start >= segment_bytes * (2 if is_planned else _LOOKAHEAD_RATIO):
                        count = max(bisect_left(buffer.end_offsets, start + segment_bytes), 1)
                        start = buffer.end_offsets[count - 1]
                        yield buffer.pop_part(count)
            elif isinstance(item, Problem):
                result.problems.append(SourceProblem(source_id, item))
                raise_if_cancelled()
            else:
                result.notes.append(item)
        segment_bytes = get_segment_bytes(max(estimated_bytes, size) if start else size)
        segment_count = max(round((size - start) / segment_bytes), 1)
        for index in range(1, segment_count):
            end_offset = start + index * (size - start) / segment_count
            if count := bisect_left(buffer.end_offsets, end_offset):
                yield buffer.pop_part(count)
        if buffer.documents:
            yield buffer.pop_part(len(buffer.documents))

    def _write_segment(self, part: _Part) -> tuple[str | None, bytes]:
        """Return the documents file, if any document is new, and the keys of the known ones."""
        batch = DocumentBatch.from_documents(*part)
        part[0].clear()  # so that no iterator keeps the documents alive
        version_keys = batch.compute_version_keys()
        is_known = is_in_sorted(version_keys, self.get_known_keys())
        seen_keys = version_keys[is_known].tobytes()
        if is_known.all():
            return None, seen_keys
        if is_known.any():
            batch = batch.select(np.flatnonzero(~is_known))
        layout = PassageLayout.from_documents(batch.documents, batch.texts)
        vectors = collect_encoder_vectors(
            batch.documents, layout, self.encoder, lambda size: self.progress.advance(size // 2)
        )
        return write_documents(self.directory, batch, layout, vectors), seen_keys
