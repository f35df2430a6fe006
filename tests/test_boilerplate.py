"""Boilerplate detection. In the fixtures, ⟦ and ⟧ enclose the expected spans."""

import base64
import binascii
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from websom.analysis.boilerplate import detector, find_boilerplate
from websom.core.arrays import StringArray

RANDOM_BYTES = random.Random(0).randbytes(400)


def strip_boilerplate(texts):
    """Return the words of each text that are outside its boilerplate spans."""
    strings = StringArray.from_strings(texts)
    utf8 = strings.utf8.copy()
    for start, end in find_boilerplate(*strings):
        utf8[start:end] = ord(" ")
    return [text.split() for text in StringArray(utf8, strings.offsets).to_list()]


def generate_text(seed, line_count=1):
    rng = random.Random(seed)
    words = ("".join(rng.choices("abcdefghiklmnoprstuw", k=6)) for _ in range(10 * line_count))
    return "\n".join(" ".join(next(words) for _ in range(10)) + "." for _ in range(line_count))


def assert_boilerplate(*texts):
    """Assert that exactly the spans between ⟦ and ⟧ are boilerplate."""
    unannotated = [re.sub("[⟦⟧]", "", text) for text in texts]
    expected = [re.sub("⟦[^⟧]*⟧", " ", text).split() for text in texts]
    assert strip_boilerplate(unannotated) == expected


UUENCODED = "".join(
    binascii.b2a_uu(RANDOM_BYTES[offset : offset + 45]).decode() for offset in range(0, 400, 45)
)
BASE64 = base64.encodebytes(RANDOM_BYTES).decode()
HEX_DUMP = "\n".join(
    f"{offset:08x}: {RANDOM_BYTES[offset : offset + 16].hex(' ', 2)}  ..k.Tz"
    for offset in range(0, 96, 16)
)
POSITIVE_CASES = {
    "reply": "⟦On Monday, Support wrote:\n> Is it on?\n>\n>> It broke.\n>>> Hello⟧\nIt is on.",
    "wrapped": "Yes.\n⟦On 3 May, Support <support@example.org>\nwrote:\n\n> Is it on?⟧",
    "usenet": "⟦In article <1@example.org> keeper@example.org\n(Keeper) writes:\n|> Fish?⟧\nYes.",
    "german": "Ja.\n⟦Am 3. Mai schrieb Hilfe <hilfe@example.org>:\n> Läuft es?⟧",
    "no attribution": "⟦>The printer is jammed\n>and it will not start⟧\nOpen the tray.",
    "forwarded": (
        "See this.\n⟦---- Forwarded message ----\nFrom: Support\nDate: Monday⟧\nSubject: Otters\n"
        "⟦To: Sales⟧\n\nThey swim."
    ),
    "top-posted reply": generate_text(1, 4) + "\n⟦-----Original Message-----\nIs it on?⟧",
    "forwarded original": "FYI\n⟦-----Original Message-----⟧\nThe otters have escaped.",
    "signature": "It is on.\n⟦-- \nSupport desk\nFloor 3⟧",
    "sign-off": "It is on.\n\n⟦Kind regards,\nSupport desk\n\nSales wrote:\n> Is it?⟧",
    "uuencode": f"A picture:\n⟦begin 644 otter.gif\n{UUENCODED}⟧\nEnjoy it.",
    "base64": f"A picture:\n⟦{BASE64}⟧\nEnjoy it.",
    "pgp": f"Hi.\n⟦-----BEGIN PGP MESSAGE-----\nVersion: 2\n\n{BASE64}-----END PGP MESSAGE-----⟧",
    "digest": f"Its digest is ⟦{RANDOM_BYTES[:32].hex()}⟧ today.",
    "hex dump": f"It holds\n⟦{HEX_DUMP}⟧\nand no more.",
    "addresses": "See (⟦https://example.org/a?b=1⟧), ⟦www.example.org⟧ or <⟦a.b@example.org⟧>.",
    "no spaces": "请看⟦https://example.org/a⟧会议",
    "references": (
        "Otters swim.\n⟦## 7. References\n[1] A field guide\nto rivers.\n"
        "Keeper, A. (1999). Otters, 12-19.⟧\n## Appendix\nMore on 1999 AD."
    ),
}
NEGATIVE_CASES = {
    "prose": generate_text(1, 60),
    "markdown": "# A\n\n> A note\n> on otters\n\n---\n\n| a | b |\n|---|---|\n\n## Thanks\nAll",
    "doctest": "As the manual says:\n\n>>> count(river)\n3\n>>> @cache\n... def f(): a @ b",
    "abstract": "We reach 0.4 nDCG@10, as he wrote: see p. 3. References are given. Awww. From: x",
    "contents": "Contents\nReferences\nIndex\n\n" + generate_text(2, 9),
    "wrapped sentence": "It reads (a\nbibliography)\n[one] thing\n[another] thing",
    "thanks": "Hello\nThanks\n" + generate_text(3, 3),
    "long names": "AbstractSingletonProxyFactoryBeanConfigurationLoader src/main/java/org/example",
    "table": "\n".join(
        f"{country} 12345 23456 34567 45678 56789" for country in ("Chad", "Cuba", "Peru")
    ),
    "capitals": "MANY OTTERS SWAM DOWN THE RIVER ON MONDAY AND CAME BACK LATER\n" * 2,
    "timetable": "From: the harbour\nTo: the island\nIt takes an hour.",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("name", [*POSITIVE_CASES, *NEGATIVE_CASES])
def test_detects_expected_spans(name, newline):
    assert_boilerplate((POSITIVE_CASES | NEGATIVE_CASES)[name].replace("\n", newline))


def test_rules_do_not_cross_document_boundaries():
    assert_boilerplate(
        "Support wrote:", "> A note", "", "See ⟦http://example.org⟧", "otters", "a", "@b.org"
    )
    assert_boilerplate(*POSITIVE_CASES.values(), *NEGATIVE_CASES.values())


def test_running_header_keeps_first_occurrence():
    pages = [f"⟦River survey, page {page}⟧\n{generate_text(page, 10)}" for page in range(7, 12)]
    assert_boilerplate("\n".join(["River survey, page 6", *pages]))


def test_repeated_text_requires_minimum_doc_freq():
    template = "{0}Home{1}\n{2} {0}Ticket {3} was closed by the system.{1}"
    assert_boilerplate(
        *(template.format("⟦", "⟧", generate_text(row), 97 * row) for row in range(20))
    )
    assert_boilerplate(*(template.format("", "", generate_text(row), row) for row in range(3)))


@pytest.mark.parametrize("texts", [[], ["", " "]])
def test_empty_input_has_no_spans(texts):
    assert find_boilerplate(*StringArray.from_strings(texts)).shape == (0, 2)


FRAGMENTS = [
    *"\n\n >@:.é会a",
    "\n-- \n",
    "://",
    "www.",
    "b.org",
    "\nReferences\n[1]\n[2]",
    "x wrote:\n",
]
TEXTS = st.lists(st.sampled_from([*FRAGMENTS, *POSITIVE_CASES.values()]), max_size=25).map("".join)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(TEXTS, max_size=8), st.sampled_from([250, 2**22]))
def test_spans_are_sorted_disjoint_whole_characters_within_documents(texts, window_bytes):
    utf8, offsets = StringArray.from_strings(texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector, "WINDOW_BYTES", window_bytes)
        spans = find_boilerplate(utf8, offsets)
    assert spans.dtype == np.int64
    assert (np.diff(spans.ravel()) >= 0).all()
    for start, end in spans:
        assert start < end <= offsets[offsets.searchsorted(start, "right")]
        assert utf8[start:end].tobytes().decode()
