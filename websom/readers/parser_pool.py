"""Parallel parsing in long-lived processes, one for each core, shared by all threads.

A supervisor thread sends a batch of splits to a parser process and copies the response frames to a
spooled file. Memory therefore stays bounded, and a parser never waits for a slow consumer. If the
process dies, the supervisor records a Problem and continues the batch in a new process.

The supervisors also run tesseract for their parsers, so that there is one instance for each core
whether the pages come from one file or from many.
"""

import atexit
import os
import pickle
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, Self

from websom.concurrency.locks import create_lock
from websom.concurrency.process_pool import ProcessPool, WorkerProcess
from websom.concurrency.thread_pool import get_thread_count, raise_if_cancelled
from websom.errors import InputError
from websom.readers import limits
from websom.readers.ocr import OcrProgressCallback, recognize_page
from websom.readers.parser_worker import (
    END_FRAME,
    MEMBER_FRAME,
    OCR_PAGE_FRAME,
    OCR_START_FRAME,
    TIMEOUT_EXIT_STATUS,
    Frame,
    decode_items,
    read_frame,
    serve_parse_requests,
    write_frame,
)
from websom.readers.records import InputSplit, Problem, ReadItem
from websom.readers.suspension import SuspensionDetector

_MAX_BATCH_SPLITS = 64
_TARGET_BATCH_BYTES = 2 * limits.MB
_PREFETCH_BATCHES_PER_THREAD = 8  # so that one slow file does not leave the other parsers idle
_MAX_IN_MEMORY_SPOOL_BYTES = 4 * limits.MB
_IDLE_TIMEOUT_SECONDS = 20.0  # a server that has updated its index must release the parsers' memory
_EXIT_TIMEOUT_SECONDS = 5.0
_CANCELLATION_POLL_SECONDS = 0.1

_pool_creation_lock = create_lock()


class _ParserPool(NamedTuple):
    supervisors: ThreadPoolExecutor
    processes: ProcessPool
    ocr_threads: ThreadPoolExecutor
    ocr_slots: threading.Semaphore  # bounds the page images in memory


@cache
def _get_parser_pool(thread_count: int, process_id: int) -> _ParserPool:
    """`process_id` is in the cache key because a forked child must not use its parent's parsers."""
    # Arrow's other allocators reserve more memory than a parser's limit.
    processes = ProcessPool(serve_parse_requests, {"ARROW_DEFAULT_MEMORY_POOL": "system"})
    atexit.register(processes.shutdown)
    return _ParserPool(
        ThreadPoolExecutor(thread_count, "websom-parser"),
        processes,
        ThreadPoolExecutor(thread_count, "websom-ocr"),
        threading.Semaphore(2 * thread_count),
    )


def _iter_batches(splits: Sequence[InputSplit], thread_count: int) -> Iterator[list[InputSplit]]:
    prefetch_count = _PREFETCH_BATCHES_PER_THREAD * thread_count
    max_splits = min(_MAX_BATCH_SPLITS, len(splits) // prefetch_count + 1)
    batch: list[InputSplit] = []
    batch_bytes = 0
    for split in splits:
        batch.append(split)
        batch_bytes += split.file.size
        if len(batch) >= max_splits or batch_bytes >= _TARGET_BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


class _OcrQueue:
    """Recognizes the pages that the parsers of one ParallelParser send.

    Attributes:
        progress: The increments of the finished and the total page count that are not reported yet.
        is_cancelled: Pages that have not started are skipped.
    """

    def __init__(self, pool: _ParserPool) -> None:
        self._pool = pool
        self.progress: deque[tuple[int, int]] = deque()
        self.is_cancelled = False

    def serve_pages(self, worker: WorkerProcess, models: str, page_count: int) -> Frame | None:
        """Receive `page_count` pages, reply with their texts, and return the next frame."""
        self.progress.append((0, page_count))
        futures = []
        for _ in range(page_count):
            frame = read_frame(worker.responses)
            if frame is None or frame.tag != OCR_PAGE_FRAME:  # the parser failed to render it
                return frame
            self._pool.ocr_slots.acquire()
            futures.append(
                self._pool.ocr_threads.submit(self._recognize_page, models, frame.payload)
            )
        try:
            worker.send_request([future.result() for future in futures])
        except InputError as error:
            worker.send_request(error)
        return read_frame(worker.responses)

    def _recognize_page(self, models: str, image: bytes) -> str | None:
        try:
            return None if self.is_cancelled else recognize_page(models, image)
        finally:
            self._pool.ocr_slots.release()
            self.progress.append((1, 0))


class _BatchJob:
    """The progress of one batch, across restarts of its parser process.

    Attributes:
        pending_splits: The splits that are not finished. The first is being parsed.
        spool: The item frames received so far. The consumer closes it.
    """

    def __init__(self, splits: list[InputSplit]) -> None:
        self.pending_splits = deque(splits)
        self.spool: IO[bytes] = SpooledTemporaryFile(_MAX_IN_MEMORY_SPOOL_BYTES)  # noqa: SIM115
        # The state of the first pending split.
        self._split_offset = 0
        self._current_member = ""
        self._blocked_members: dict[str, str] = {}

    def run_in_worker(self, worker: WorkerProcess, ocr: _OcrQueue) -> None:
        """Spool the responses until all splits are finished or `worker` dies."""
        worker.send_request(
            list(self.pending_splits), self._blocked_members, limits.BASE_PARSER_TIMEOUT_SECONDS
        )
        self._current_member = ""
        while self.pending_splits:
            frame = read_frame(worker.responses)
            while frame and frame.tag == OCR_START_FRAME:
                frame = ocr.serve_pages(worker, *pickle.loads(frame.payload))
            if frame is None:
                # Let it exit by itself, because a kill would overwrite its exit status.
                with suppress(subprocess.TimeoutExpired):
                    worker.process.wait(_EXIT_TIMEOUT_SECONDS)
                return
            if frame.tag == MEMBER_FRAME:
                self._current_member = frame.payload.decode()
            else:
                self._spool_frame(frame)

    def handle_worker_exit(self, exit_status: int) -> None:
        """Block the current member and restart its split, or else report the split as failed."""
        if exit_status == TIMEOUT_EXIT_STATUS:
            cause = "its parser timed out"
        else:
            cause = "its parser crashed or ran out of memory"
        file_name = self.pending_splits[0].file.name
        is_new_member = self._current_member not in ("", file_name, *self._blocked_members)
        if is_new_member and len(self._blocked_members) < limits.MAX_PARSER_RESTARTS:
            self._blocked_members[self._current_member] = cause
            self.restart_split()
        else:
            self._spool_frame(Frame(END_FRAME, pickle.dumps([Problem(file_name, cause)])))

    def restart_split(self) -> None:
        """Discard the items of the split that was being parsed."""
        self.spool.seek(self._split_offset)
        self.spool.truncate()

    def _spool_frame(self, frame: Frame) -> None:
        write_frame(self.spool, frame)
        if frame.tag == END_FRAME:
            self.pending_splits.popleft()
            self._split_offset = self.spool.tell()
            self._current_member = ""
            self._blocked_members.clear()


class ParallelParser:
    """A context manager that parses splits ahead of its consumer. Exiting cancels the rest.

    Args:
        splits: The splits, in the order in which `read_next_split` returns them.
        on_ocr_progress: Called from the thread that calls `read_next_split`.
    """

    def __init__(
        self, splits: Sequence[InputSplit], on_ocr_progress: OcrProgressCallback | None = None
    ) -> None:
        thread_count = get_thread_count()
        with _pool_creation_lock:
            self._pool = _get_parser_pool(thread_count, os.getpid())
        self._ocr = _OcrQueue(self._pool)
        self._on_ocr_progress = on_ocr_progress
        self._batches = _iter_batches(splits, thread_count)
        self._spool_futures: deque[Future[IO[bytes]]] = deque()
        self._lock = threading.Lock()  # guards the two attributes below
        self._busy_workers: set[WorkerProcess] = set()
        self._is_cancelled = False
        self._suspensions = SuspensionDetector()
        for _ in range(_PREFETCH_BATCHES_PER_THREAD * thread_count):
            self._submit_next_batch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._suspensions.stop()
        with self._lock:
            self._is_cancelled = self._ocr.is_cancelled = True
            for worker in self._busy_workers:
                worker.process.kill()
        for future in self._spool_futures:
            if not future.cancel():
                future.add_done_callback(_close_spool)
        self._pool.processes.schedule_shutdown(_IDLE_TIMEOUT_SECONDS)

    def read_next_split(self) -> Iterator[ReadItem]:
        """Yield the items of the next split. Exhaust the iterator before the next call."""
        while True:
            spool = self._wait_for_spool()
            frame = read_frame(spool)
            if frame is None:
                spool.close()
                self._spool_futures.popleft()
                self._submit_next_batch()
                continue
            yield from decode_items(frame.payload)
            if frame.tag == END_FRAME:
                return

    def _wait_for_spool(self) -> IO[bytes]:
        future = self._spool_futures[0]
        while not future.done() or self._ocr.progress:
            raise_if_cancelled()
            while self._ocr.progress:
                increments = self._ocr.progress.popleft()
                if self._on_ocr_progress:
                    self._on_ocr_progress(*increments)
            wait([future], _CANCELLATION_POLL_SECONDS)
        return future.result()

    def _submit_next_batch(self) -> None:
        if batch := next(self._batches, None):
            self._spool_futures.append(self._pool.supervisors.submit(self._parse_batch, batch))

    def _parse_batch(self, splits: list[InputSplit]) -> IO[bytes]:
        job = _BatchJob(splits)
        while job.pending_splits and not self._is_cancelled:
            worker = self._pool.processes.acquire_worker()
            with self._lock:
                self._busy_workers.add(worker)
                if self._is_cancelled:
                    worker.process.kill()
            suspension_count = self._suspensions.count_suspensions()
            try:
                job.run_in_worker(worker, self._ocr)
            finally:
                with self._lock:
                    self._busy_workers.remove(worker)
                    is_reusable = not job.pending_splits and not self._is_cancelled
                exit_status = 0 if is_reusable else worker.terminate()
            if is_reusable:
                self._pool.processes.release_worker(worker)
            elif (
                exit_status == TIMEOUT_EXIT_STATUS
                and self._suspensions.count_suspensions() > suspension_count
            ):
                job.restart_split()
            elif job.pending_splits:
                job.handle_worker_exit(exit_status)
        job.spool.seek(0)
        return job.spool


def _close_spool(future: Future[IO[bytes]]) -> None:
    if future.exception() is None:
        future.result().close()
