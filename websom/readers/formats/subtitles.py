"""Reader for subtitles and meeting transcripts in WebVTT and SubRip (SRT)."""

import re
from collections.abc import Iterator
from typing import IO

import webvtt

from websom.readers.context import ReadContext
from websom.readers.records import ReadItem
from websom.readers.titles import choose_title

_MIN_PARAGRAPH_PAUSE_MS = 2000
_UNNUMBERED_CUE = re.compile(r"(?:\A|(?<=\n\n))(?=[\d:,.]+ -->)")
_POSITION_CODE = re.compile(r"\{\\[^{}]*\}")  # such as {\an8}


def read_subtitles(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the spoken text. A pause or another speaker starts a paragraph."""
    source, notes = context.read_text(stream)
    source = source.lstrip()
    if source.startswith("WEBVTT"):
        captions = webvtt.from_string(source)
    else:  # webvtt requires the cue numbers that some programs omit
        captions = webvtt.from_string(_UNNUMBERED_CUE.sub("1\n", source), format="srt")
    fragments = []
    previous_line, previous_speaker, previous_end_ms = "", None, 0
    for caption in captions.captions:
        if caption.voice and caption.voice != previous_speaker:
            fragments.append(f"\n\n{caption.voice}: ")
            previous_line = ""
            previous_speaker = caption.voice
        elif caption.start_in_milliseconds - previous_end_ms >= _MIN_PARAGRAPH_PAUSE_MS:
            fragments.append("\n\n")
        previous_end_ms = caption.end_in_milliseconds
        for line in map(str.strip, _POSITION_CODE.sub("", caption.text).split("\n")):
            if line and line != previous_line:  # rolling captions repeat the previous line
                fragments.append(line + " ")
                previous_line = line
    text = re.sub(r" ?\n\n+", "\n\n", "".join(fragments)).strip()
    # A short first caption is not a heading.
    yield context.make_document(text, choose_title("", "", context.name) if text else "")
    yield from notes
    # A cue without text ends in its timing line.
    if invalid_count := sum("-->" not in issue.lines[-1] for issue in captions.parse_issues):
        yield context.make_problem(f"invalid caption blocks: {invalid_count:,}", failed=False)
