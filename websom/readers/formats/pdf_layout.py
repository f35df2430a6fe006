"""Extracts the text of a PDF page, and repairs it from the positions of its glyphs.

A glyph's box costs about as much to fetch as its character costs to extract, so each repair finds
its candidates with a regex and fetches only their boxes.
"""

import ctypes
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any

import pypdfium2.raw as pdfium_c

from websom.core.encoding import repair_surrogates

type _Edit = tuple[int, int, str]  # start, stop, replacement

_ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
_MAX_ACCENT_DISTANCE = 80  # in characters: TeX may draw an accent after the rest of its line
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏΑ-ԯ]"
_MIN_PROBED_WORD_CHARS = 9
_CAPITAL = "[A-ZÀ-ÖØ-ÞΑ-ΩА-Я]"
_SPACED_LETTERS = re.compile(rf" (?<=\b{_LETTER} )(?:(?:{_CAPITAL}{{2}}|{_LETTER})\b ?){{3,}}")
_LINE = re.compile("[^\r\n\ufffe]+")
# Possible footnote marks: digits before or after a word, and a letter before a comma or a name.
# Each pattern starts with a rare character, for which the regex engine has a fast scan.
_DIGIT_MARK = re.compile(
    rf"[0-9](?:(?<={_LETTER}{{3}}.)|(?<!\w.)(?P<leading>[0-9]?)(?={_LETTER}{{3}}))"
)
_COMMA_AFTER_MARK = re.compile(rf",(?:(?<={_LETTER}{{3}}[a-h],)(?=[a-h]\b)|(?<=[a-h](\r\n),))")
_LINE_START_MARK = re.compile(rf"\n[a-h]{_CAPITAL}")
_ARABIC_WORD = re.compile("[\u0621-\u064a\u0671-\u06d3]{2,}")
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_LATIN_ARABIC_BOUNDARY = re.compile("(?<=[A-Za-z])(?=[\u0621-\u064a])")
_SPACE_BEFORE_VOWEL_MARK = re.compile(" (?=[\u064b-\u0652])")
# PDFium's U+FFFE is a hyphen at a line end, or a glyph without a Unicode value. TeX's bitmap fonts
# leave their ligatures at control codes.
_UNMAPPED = re.compile("[\ufffe\x0b\x0c\x0e\x0f\x1b-\x1f]")
_TEX_LIGATURES = {"\x0b": "ff", "\x0c": "fi", "\x0e": "ffi", "\x0f": "ffl"}
_TEX_LIGATURES |= {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
_WITHIN_WORD = re.compile("(?<=[A-Za-z][a-z]).|.[a-z]{2}|(?<=[A-Za-z]).[a-z]")
# The contexts that determine an unmapped ligature of two letters in English spelling.
_NARROW_LIGATURE = re.compile(
    r"(?P<fi>.(?:el|e[dsr]s?\b(?<!o.er)(?<!o.ers)(?<![aiu].er)|[b-df-hj-np-rtvxz]|s[a-z]))"
    r"|(?P<ff>(?<=[aeiou]).)|(?P<fl>.)"
)

# Distances, as fractions of the height of a glyph's box, which is about the font size.
_MIN_WORD_GAP = 0.09
_MAX_LETTER_SPACING = 0.3
_MIN_SUPERSCRIPT_RISE = 0.2
_MIN_WIDE_LIGATURE_WIDTH = 0.75
_MIN_LINE_PITCH, _MAX_LINE_PITCH = 0.7, 2.7
_MIN_PARAGRAPH_PITCH_RATIO = 1.35  # to the median line pitch of the page

# Without pypdfium2's argument conversion, a call takes half the time.
_get_loose_box = ctypes.cast(pdfium_c.FPDFText_GetLooseCharBox, ctypes.PYFUNCTYPE(ctypes.c_int))
_get_loose_box.argtypes = None  # type: ignore[assignment]


class PageText:
    """The text of one page, with the positions of its glyphs.

    Args:
        text_page: An open `pypdfium2.PdfTextPage`.
        probe_count: How many of the longest words to examine for missing spaces.

    Attributes:
        has_missing_spaces: `extract_text` has found missing spaces.
    """

    def __init__(self, text_page: Any, probe_count: int) -> None:
        self._handle = text_page.raw
        self._probe_count = probe_count
        self.has_missing_spaces = False
        text: str = text_page.get_text_range(errors="surrogatepass")
        if len(text) != (count := text_page.count_chars()):  # offsets must be character indices
            codes = (pdfium_c.FPDFText_GetUnicode(self._handle, index) for index in range(count))
            text = "".join(chr(code) if 2 < code <= 0x10FFFF else "\ufffe" for code in codes)
        self._text = text

    def extract_text(self) -> str:
        """Return the repaired text. It has a blank line between paragraphs, and is hyphenated."""
        parts: list[str] = []
        text = self._text
        offset = 0
        edits = [
            *self._compose_accents(),
            *self._restore_ligatures(),
            *self._separate_footnote_marks(),
            *self._separate_words(),
            *self._join_spaced_letters(),
            *self._reorder_arabic(),
            *self._classify_line_breaks(),
        ]
        for start, stop, replacement in sorted(edits, key=lambda edit: edit[:2]):
            if start >= offset:
                parts += text[offset:start], replacement
                offset = stop
        text = "".join([*parts, text[offset:]]).replace("\r\n", "\n").replace("\r", "\n")
        return repair_surrogates(text.replace("\ufffe", "-\n")).strip()

    def _get_box(self, index: int) -> Any:
        """Return the box that spans the glyph's advance width and the font's height."""
        box = pdfium_c.FS_RECTF()
        _get_loose_box(self._handle, index, ctypes.byref(box))
        return box

    def _measure_gap(self, left_index: int, right_index: int) -> float:
        return _compute_gap(self._get_box(left_index), self._get_box(right_index))

    def _compose_accents(self) -> Iterator[_Edit]:
        """Combine each accent that is a glyph of its own with the letter that it overlaps."""
        text = self._text
        for match in _ACCENT.finditer(text):
            index = match.start()
            accent = self._get_box(match.start())
            center, height = (accent.left + accent.right) / 2, accent.top - accent.bottom
            distance = 1 if match[0] == "`" else _MAX_ACCENT_DISTANCE  # "`" is usually a quote
            for base in (index + 1, index - 1, index + 2, *range(index - 2, index - distance, -1)):
                if not 0 <= base < len(text) or not text[base].isalpha() or text[base] in _ACCENTS:
                    continue
                box = self._get_box(base)
                if box.left < center < box.right and abs(box.bottom - accent.bottom) < height / 2:
                    letter = text[base].replace("\u0131", "i") + _ACCENTS[match[0]]
                    yield base, base + 1, unicodedata.normalize("NFC", letter)
                    yield self._delete_glyph(index)
                    break

    def _delete_glyph(self, index: int) -> _Edit:
        """Delete a glyph, and the spaces around it if its neighbors are adjacent."""
        text = self._text
        start = index
        stop = index + 1
        start -= text[start - 1 : start] == " "
        stop += text[stop : stop + 1] == " "
        if stop - start == 1 or not start or text[stop : stop + 1] in "\r\n":
            return start, stop, ""
        is_adjacent = abs(self._measure_gap(start - 1, stop)) < _MIN_WORD_GAP
        return start, stop, "" if is_adjacent else " "

    def _restore_ligatures(self) -> Iterator[_Edit]:
        """Infer each ligature that has no Unicode value from its width and the letters near it."""
        text = self._text
        for match in _UNMAPPED.finditer(text):
            index = match.start()
            if pdfium_c.FPDFText_IsHyphen(self._handle, index):
                continue
            box = self._get_box(index)
            if not _WITHIN_WORD.match(text, index):
                letters = " "
            elif not text[index + 1 : index + 2].isalpha():  # only "ff" ends words, after a vowel
                letters = "ff" if text[index - 1] in "aeiou" else " "
            elif match[0] in _TEX_LIGATURES:
                letters = _TEX_LIGATURES[match[0]]
            elif box.right - box.left > _MIN_WIDE_LIGATURE_WIDTH * (box.top - box.bottom):
                letters = "ffl" if text.startswith(("e", "i", "u"), index + 1) else "ffi"
            else:
                context = _NARROW_LIGATURE.match(text, index)
                letters = (context and context.lastgroup) or "fi"
            yield index, index + 1, letters

    def _separate_footnote_marks(self) -> Iterator[_Edit]:
        """Insert a space between a word and a raised mark. "CO2" and "km2" stay whole."""
        text = self._text
        candidates = [
            (match.start(), match.start() - 1 if match["leading"] is None else match.end())
            for match in _DIGIT_MARK.finditer(text)
        ]
        for match in _COMMA_AFTER_MARK.finditer(text):
            mark = (match.start(1) if match[1] else match.start()) - 1
            candidates.append((mark, mark - 1))
        candidates += ((m.end() - 2, m.end() - 1) for m in _LINE_START_MARK.finditer(text))
        for mark, letter in candidates:
            mark_box, box = self._get_box(mark), self._get_box(letter)
            height = box.top - box.bottom
            is_smaller = mark_box.top - mark_box.bottom < 0.9 * height
            if is_smaller and mark_box.bottom - box.bottom > _MIN_SUPERSCRIPT_RISE * height:
                yield max(mark, letter), max(mark, letter), " "

    def _separate_words(self) -> Iterator[_Edit]:
        """Insert the spaces that are too narrow for PDFium, if the longest words have any."""
        text = self._text
        words = sorted(filter(str.isalpha, text.split()), key=len)[-self._probe_count :]
        spans = (
            (start := text.find(word), start + len(word))
            for word in words
            if len(word) >= _MIN_PROBED_WORD_CHARS
        )
        self.has_missing_spaces = any(self._find_word_gaps(*span) for span in spans)
        if self.has_missing_spaces:
            for line in _LINE.finditer(text):
                yield from ((index, index, " ") for index in self._find_word_gaps(*line.span()))

    def _find_word_gaps(self, start: int, stop: int) -> list[int]:
        """Return the index after each gap that is clearly wider than the letter spacing."""
        text = self._text
        indices = [index for index in range(start, stop) if " " < text[index] < "\u0530"]
        glyphs = pairwise(zip(indices, map(self._get_box, indices), strict=True))
        gaps = {
            index: _compute_gap(previous_box, box)
            for (previous, previous_box), (index, box) in glyphs
            if previous + 1 == index
        }
        if not gaps:
            return []
        min_gap = max(median_low(gaps.values()), 0) + _MIN_WORD_GAP
        wide = [index for index, gap in gaps.items() if gap > min_gap]
        # A font with wrong glyph widths has gaps of all sizes.
        ambiguous_count = sum(min_gap - _MIN_WORD_GAP / 2 < gap <= min_gap for gap in gaps.values())
        if ambiguous_count >= len(wide) or len(wide) > len(gaps) / 3:
            return []
        return [index for index in wide if text[index].isalnum()]

    def _join_spaced_letters(self) -> Iterator[_Edit]:
        """Delete the spaces that PDFium infers from letter spacing, as in "R E P O R T"."""
        for match in _SPACED_LETTERS.finditer(self._text):
            spaces = [i for i in range(match.start(), match.end() - 1) if self._text[i] == " "]
            gaps = {index: self._measure_gap(index - 1, index + 1) for index in spaces}
            spacing = median_low(gaps.values())
            narrow = [index for index, gap in gaps.items() if gap < 1.5 * spacing]
            is_inferred = pdfium_c.FPDFText_IsGenerated(self._handle, match.start())
            max_spacing = _MAX_LETTER_SPACING * (2 if len(narrow) < len(gaps) else is_inferred)
            if spacing < max_spacing:
                yield from ((index, index + 1, "") for index in narrow)

    def _reorder_arabic(self) -> Iterator[_Edit]:
        """Reverse the letters of each ligature, if PDFium has reversed those of lam-alef."""
        text = self._text
        if "\u0644" not in text:  # lam
            return
        for pattern, space in (_LATIN_ARABIC_BOUNDARY, " "), (_SPACE_BEFORE_VOWEL_MARK, ""):
            yield from ((*match.span(), space) for match in pattern.finditer(text))

        def get_position(index: int) -> bytes:
            return bytes(self._get_box(index))

        pairs = (match.start() for match in _ALEF_LAM.finditer(text))
        if any(get_position(index) == get_position(index + 1) for index in pairs):
            for word in _ARABIC_WORD.finditer(text):
                for _, (first, *others) in groupby(range(*word.span()), get_position):
                    if others and not _ALEF_LAM.match(
                        letters := text[first : others[-1] + 1][::-1]
                    ):
                        yield first, others[-1] + 1, letters

    def _classify_line_breaks(self) -> Iterator[_Edit]:
        """Double a break at extra leading or an indent, and undo one after a superscript."""
        text = self._text
        lines = [line.span() for line in _LINE.finditer(text) if line[0] != " "]
        boxes = [self._get_box(start + (text[start] == " ")) for start, _ in lines]
        rows = [(bottom := box.bottom, box.top - bottom or 1e-6) for box in boxes]
        pitches = [
            (above - bottom) / (height if height > above_height else above_height)
            for (above, above_height), (bottom, height) in pairwise(rows)
        ]
        usual = [pitch for pitch in pitches if _MIN_LINE_PITCH < pitch < _MAX_LINE_PITCH]
        max_pitch = median_low(usual) * _MIN_PARAGRAPH_PITCH_RATIO if usual else _MAX_LINE_PITCH
        for line, pitch in enumerate(pitches, 1):
            start, stop = lines[line - 1][1], lines[line][0]
            if _MIN_LINE_PITCH < pitch <= max_pitch and text[start - 1] not in ".?!":
                continue
            is_hyphen = text[start] == "\ufffe"
            is_unmapped = is_hyphen and not pdfium_c.FPDFText_IsHyphen(self._handle, start)
            if is_unmapped or " " in text[start:stop]:  # or a blank line is there already
                continue
            if pitch > max_pitch:
                yield start, stop, "-\n\n" if is_hyphen else "\n\n"
            elif abs(pitch) < _MIN_LINE_PITCH:
                if not is_hyphen and -0.5 < self._measure_gap(start - 1, stop) < 1:
                    yield start, stop, "" if text[stop] in ",.;:)" else " "
            elif text[start - 1] in ".?!" and pitch > 0 and line + 1 < len(lines):
                above, box, below = boxes[line - 1 : line + 2]
                indent = (box.left - max(above.left, below.left)) / max(box.top - box.bottom, 1e-6)
                if 0.7 < indent < 4:
                    yield start, stop, "\n\n"


def _compute_gap(left: Any, right: Any) -> float:
    """Return the distance between two boxes, as a fraction of their height."""
    return float((right.left - left.right) / max(left.top - left.bottom, 1e-6))
