"""Readers that convert files, streams and Python objects to Documents.

`list_files` finds the files of a source, `plan_splits` divides each file into units of work, and
`read_splits` parses them. Besides Documents, the readers yield a Problem for all content that they
do not read, and a Note for each inference that they make.
"""

from websom.readers.file_walker import list_files
from websom.readers.options import ReadOptions
from websom.readers.reading import IN_PROCESS_FORMATS, plan_splits, read_splits, read_stream
from websom.readers.records import InputSplit, Note, Problem, ProblemReason, ReadItem, SourceFile
from websom.readers.tabular.objects import is_data_frame, read_objects

__all__ = [
    "IN_PROCESS_FORMATS",
    "InputSplit",
    "Note",
    "Problem",
    "ProblemReason",
    "ReadItem",
    "ReadOptions",
    "SourceFile",
    "is_data_frame",
    "list_files",
    "plan_splits",
    "read_objects",
    "read_splits",
    "read_stream",
]
