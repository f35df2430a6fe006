"""Run the stages that a pending commit lacks: invert, train, assign, merge and label."""

from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from websom.analysis.word_terms import clear_word_terms
from websom.codec.manifest import Manifest, Staleness
from websom.codec.segment import Maps
from websom.indexing.checkpoints import run_with_checkpoint
from websom.indexing.context import WriteContext
from websom.indexing.merge import merge_segments, select_merges
from websom.indexing.regions import build_regions
from websom.indexing.segment_tasks import assign_segment, invert_segment
from websom.indexing.training import choose_analyzer_config, train_maps
from websom.store.pending_commit import PendingCommit

RetrainMode = Literal["never", "if_stale", "always"]

_RELABEL_CHANGE_RATIO = 0.02  # changes per live document before the regions are labeled again


class PipelineResult(NamedTuple):
    """A complete manifest, and what the stages observed."""

    manifest: Manifest
    trained: bool
    zero_vector_count: int  # among the documents that were assigned to the final maps


def run_pipeline(
    commit: PendingCommit,
    context: WriteContext,
    change_count: int = 0,
    retrain: RetrainMode = "never",
    compact: bool = False,
) -> PipelineResult:
    """Complete `commit`, so that its manifest can be committed.

    Args:
        commit: The index with its new segments and deletions.
        context: The executor and the progress tracker.
        change_count: The number of documents that this write added, changed or removed.
        retrain: When to train the maps. A commit without maps needs "always" and a live document.
        compact: Purge deleted documents from the segments, the word map and the labels.
    """
    commit = commit.drop_segments({s for s in commit.segments if not s.live_docs.any()})
    staleness = commit.manifest.staleness
    commit = _replace_staleness(
        commit,
        change_count=staleness.change_count + change_count,
        changes_since_labeling=staleness.changes_since_labeling + change_count,
    )

    zero_vector_count = 0
    if not _should_train(commit, retrain):
        commit, zero_vector_count = _assign_segments(_invert_segments(commit, context), context)
    # Assignment counts the out-of-vocabulary documents, which can make the maps stale.
    if trained := _should_train(commit, retrain):
        commit = _invert_segments(_update_analyzer(commit), context)
        commit, zero_vector_count = _assign_segments(_train_maps(commit, context), context)
        commit = _replace_staleness(commit, oov_doc_count=0)  # training cannot lower it further

    maps = commit.maps
    assert maps is not None
    commit = _merge_segments(commit, context, compact)
    if compact:
        commit = _prune_word_map(commit, maps)

    max_changes = _RELABEL_CHANGE_RATIO * commit.doc_count
    has_stale_labels = commit.manifest.staleness.changes_since_labeling > max_changes
    if compact or has_stale_labels or commit.manifest.regions_file is None:
        context.progress.start_stage("Labelling the map")
        regions_file = commit.directory.write(build_regions(commit, maps.document_map))
        commit = commit.replace_manifest(regions_file=regions_file)
        commit = _replace_staleness(commit, changes_since_labeling=0)
    return PipelineResult(commit.manifest, trained, zero_vector_count)


def _should_train(commit: PendingCommit, retrain: RetrainMode) -> bool:
    is_stale = retrain == "if_stale" and commit.manifest.staleness.needs_retrain
    return (is_stale or retrain == "always") and bool(commit.segments)


def _replace_staleness(commit: PendingCommit, **counters: int) -> PendingCommit:
    return commit.replace_manifest(staleness=replace(commit.manifest.staleness, **counters))


def _update_analyzer(commit: PendingCommit) -> PendingCommit:
    """Choose the analyzer configuration. A new one invalidates the terms of every segment."""
    config = choose_analyzer_config(commit)
    if config == commit.manifest.analyzer:
        return commit
    segments = tuple(segment.replace_files(terms=None) for segment in commit.segments)
    return commit.replace_manifest(analyzer=config, segments=segments)


def _invert_segments(commit: PendingCommit, context: WriteContext) -> PendingCommit:
    """Write the terms of the segments that lack them."""
    segments = [segment for segment in commit.segments if segment.files.terms is None]
    # Inversion is too short to start a process for, but can use those that ingestion has left.
    task = context.allow_offloading(
        partial(invert_segment, commit.manifest.analyzer),
        lambda _: context.dispatcher.has_idle_workers,
    )
    results = context.run_stage("Indexing words", task, segments)
    context.dispatcher.shutdown()
    clear_word_terms()
    return commit.update_segments(dict(zip(segments, results, strict=True)))


def _train_maps(commit: PendingCommit, context: WriteContext) -> PendingCommit:
    """Replace the maps, which invalidates the regions and every segment's assignment."""
    directory = commit.directory
    maps_file = run_with_checkpoint(
        directory,
        lambda: directory.write(train_maps(commit, context)),
        str,
        inputs=("train", commit.manifest),
        text_bytes=sum(segment.text_bytes for segment in commit.segments),
    )
    return commit.replace_manifest(
        segments=tuple(segment.replace_files(assignment=None) for segment in commit.segments),
        maps_file=maps_file,
        regions_file=None,
        map_version=commit.manifest.map_version + 1,
        staleness=Staleness(trained_doc_count=commit.doc_count),
    )


def _assign_segments(commit: PendingCommit, context: WriteContext) -> tuple[PendingCommit, int]:
    """Write the missing assignments. Also return the number of zero vectors among them."""
    maps_file = commit.manifest.maps_file
    assert maps_file is not None
    segments = [segment for segment in commit.segments if segment.files.assignment is None]
    results = context.run_stage("Assigning cells", partial(assign_segment, maps_file), segments)
    updates = {
        segment: segment.replace_files(assignment=result.file_name)
        for segment, result in zip(segments, results, strict=True)
    }
    oov_doc_count = commit.manifest.staleness.oov_doc_count + sum(r.oov_doc_count for r in results)
    commit = _replace_staleness(commit.update_segments(updates), oov_doc_count=oov_doc_count)
    return commit, sum(result.zero_vector_count for result in results)


def _merge_segments(commit: PendingCommit, context: WriteContext, compact: bool) -> PendingCommit:
    """Merge until the policy selects nothing: a merged segment can fill the next tier."""
    assert commit.manifest.maps_file is not None
    task = partial(merge_segments, commit.manifest.analyzer, commit.manifest.maps_file)
    while groups := select_merges(commit.segments, compact):
        merged = context.run_stage("Merging", task, groups)
        commit = commit.drop_segments({segment for group in groups for segment in group})
        commit = commit.append_segments(merged)
    clear_word_terms()
    return commit


def _prune_word_map(commit: PendingCommit, maps: Maps) -> PendingCommit:
    """Remove the word-map terms that no segment contains."""
    word_map = maps.word_map.select_terms(commit.get_doc_freqs(maps.word_map.term_hashes) > 0)
    maps_file = commit.directory.write(Maps(word_map, maps.document_map))
    return commit.replace_manifest(maps_file=maps_file)
