"""The summaries that `websom index` prints after a build, an update or a dry run."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import click

from websom.cli.output import (
    format_byte_size,
    format_grid_size,
    print_status,
    sanitize_text,
)
from websom.core.formatting import format_count
from websom.document import Document
lazy from websom import Index
lazy from websom.indexing.report import Report
lazy from websom.readers import Note, Problem, ReadItem
lazy from websom.readers.ocr import OCR_HINT
lazy from websom.readers.path_filter import SkipReason

_MAX_LINES_PER_SECTION = 10
_MAX_FILES_PER_LINE = 3
_PREVIEW_DOCUMENT_COUNT = 3
_PREVIEW_LINE_LENGTH = 120


def print_index_summary(index: Index, index_path: Path, elapsed_seconds: float) -> None:
    """Print the report of the last write through `index` to stderr.

    Args:
        index: An index that has just been built or updated.
        index_path: The index directory, as the user wrote it.
        elapsed_seconds: The duration of the write.
    """
    report = index.report
    info = index.info()
    assert report is not None
    _print_diagnostics(report.notes, report.problems, index, "; `websom info` lists them all")
    for warning in report.warnings[:_MAX_LINES_PER_SECTION]:
        print_status(f"Warning: {warning}")
    if omitted_warnings := report.warnings[_MAX_LINES_PER_SECTION:]:
        print_status(f"And {format_count(len(omitted_warnings), 'more warning')}.")
    if report.repeats:
        duplicates = format_count(report.repeats, "exact duplicate")
        print_status(f"Skipped {duplicates} of other documents.")
    if report.wordless:
        print_status(f"{format_count(report.wordless, 'document')} had no word-map terms.")

    print_status(
        f"{format_count(info['documents'], 'document')} in {index_path} "
        f"({format_changes(report)}), {format_byte_size(info['bytes'])}, "
        f"in {elapsed_seconds:.1f} s."
    )
    if report.trained:
        print_status(
            f"Language: {info['language'].title()}. "
            f"Document map: {format_grid_size(info['map_size'])}. "
            f"Word map: {format_grid_size(info['word_map_size'])}."
        )


def format_changes(report: Report) -> str:
    """Format the document counts of `report`, as in "2 added, 1 removed"."""
    counts = {"added": report.added, "changed": report.changed, "removed": report.removed}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "up to date"


def print_dry_run(items: Iterable[ReadItem]) -> None:
    """Print the first documents among `items` to stdout, and a summary of all to stderr."""
    notes: list[Note] = []
    problems: list[Problem] = []
    document_count = 0
    files: set[str] = set()
    for item in items:
        if isinstance(item, Document):
            document_count += 1
            files.add(item.file)
            if document_count <= _PREVIEW_DOCUMENT_COUNT:
                _print_document_preview(item)
        elif isinstance(item, Note):
            notes.append(item)
        else:
            problems.append(item)
    _print_diagnostics(notes, problems, files)
    print_status(f"Would index {format_count(document_count, 'document')}. Nothing was written.")


def _print_document_preview(document: Document) -> None:
    text_prefix = document.text[:_PREVIEW_LINE_LENGTH]
    fields = {"id": document.id, "title": document.title, "text": text_prefix, **document.metadata}
    for name, value in fields.items():
        click.echo(sanitize_text(f"{name:>12}: {value}")[:_PREVIEW_LINE_LENGTH])
    click.echo()


def _print_diagnostics(
    notes: Sequence[Note],
    problems: Sequence[Problem],
    indexed_files: Container[str],
    truncation_hint: str = "",
) -> None:
    """Print the notes, the skipped, incomplete and unreadable files, and the count of scans."""
    if omitted_count := _print_grouped_messages("", ((note.file, note.text) for note in notes)):
        print_status(f"And {format_count(omitted_count, 'more note')}.")
    sections: dict[str, list[tuple[str, str]]] = {
        "Skipped ": [],
        "Partly read ": [],
        "Could not read ": [],
    }
    for file, cause, failed in problems:
        is_partial = (
            OCR_HINT in cause and not cause.endswith(SkipReason.IMAGE)
        ) or file in indexed_files
        prefix = "Could not read " if failed else "Partly read " if is_partial else "Skipped "
        sections[prefix].append((file, cause))
    for prefix, causes in sections.items():
        if omitted_count := _print_grouped_messages(prefix, causes):
            print_status(f"{prefix}{omitted_count:,} more{truncation_hint}.")
    ocr_causes = [problem.cause for problem in problems if OCR_HINT in problem.cause]
    image_count = sum(cause.endswith(SkipReason.IMAGE) for cause in ocr_causes)
    counts = {"scanned PDF": len(ocr_causes) - image_count, "image": image_count}
    if ocr_causes:
        scans = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
        print_status(f"Add --ocr to read the text in {scans}.")


def _print_grouped_messages(prefix: str, file_messages: Iterable[tuple[str, str]]) -> int:
    """Print a line for each of the most frequent messages. Return the count of omitted pairs."""
    files_by_message: dict[str, list[str]] = defaultdict(list)
    for file, message in file_messages:
        files_by_message[message].append(file)
    groups = sorted(files_by_message.items(), key=lambda group: -len(group[1]))
    for message, files in groups[:_MAX_LINES_PER_SECTION]:
        file_list = ", ".join(files[:_MAX_FILES_PER_LINE])
        if len(files) > _MAX_FILES_PER_LINE:
            file_list += f" and {len(files) - _MAX_FILES_PER_LINE:,} more"
        print_status(f"{prefix}{file_list}: {message}")
    return sum(len(files) for _, files in groups[_MAX_LINES_PER_SECTION:])
