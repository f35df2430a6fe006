"""Helpers that write files and read them through the readers' public API, as a build does."""

from typing import NamedTuple

from websom import Document
from websom.readers import Note, Problem, ReadOptions, list_files, plan_splits, read_splits


class ReadResult(NamedTuple):
    """The items of a read, by type. `notes` has one line for each Note."""

    documents: list
    problems: list
    notes: str

    @classmethod
    def from_items(cls, items):
        items = list(items)
        return cls(
            [item for item in items if isinstance(item, Document)],
            [item for item in items if isinstance(item, Problem)],
            "\n".join(item.text for item in items if isinstance(item, Note)),
        )

    @property
    def single_document(self):
        """The only document. Asserts that nothing failed."""
        assert not [problem for problem in self.problems if problem.failed]
        (document,) = self.documents
        return document

    @property
    def ids(self):
        return [document.id for document in self.documents]

    @property
    def texts(self):
        return [document.text for document in self.documents]

    @property
    def causes(self):
        return {problem.file: problem.cause for problem in self.problems}

    def get_column(self, name):
        return [document.metadata.get(name) for document in self.documents]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def read_path(path, split_bytes=1 << 30, **options):
    options = ReadOptions(**options)
    files, problems = list_files(path, options)
    splits = [
        split for file in files for split in plan_splits(file, options, path.is_file(), split_bytes)
    ]
    return ReadResult.from_items([*problems, *read_splits(splits)])


def read_file(directory, name, content, **options):
    return read_path(write_files(directory, {name: content}) / name, **options)


def read_directory(directory, files, **options):
    return read_path(write_files(directory, files), **options)
