"""Rewrite British spellings as American ones, so that both have one stem."""

import re

_OUR_STEMS = """
    arbo ardo armo behavio cando clamo clango colo demeano enamo endeavo favo fervo flavo hono humo
    labo neighbo odo parlo ranco rigo rumo savio savo splendo succo tumo valo vapo vigo
"""
_RE_STEMS = "calib cent fib lit lust meag met mit och sab scept sepulch somb spect theat tit"
# The words whose -ise is not the suffix. The pattern also excludes a vowel or "w" before it.
_ISE_EXCEPTIONS = """
    adv advert chast chem circumc comprom conc dem desp dev exc exerc expert franch improv inc
    merchand moonr parad pr prec prem prom rev sunr superv surm telev treat
"""
# Words that follow no rule. Their regular inflections are generated.
_IRREGULAR_WORDS = """
    aerofoil:airfoil aeroplane:airplane aluminium:aluminum artefact:artifact baulk:balk
    carburettor:carburetor centre:center cheque:check chequebook:checkbook cognisant:cognizant
    cosy:cozy counsellor:counselor cypher:cipher defence:defense diall:dial draught:draft
    fibreglass:fiberglass fuell:fuel grey:gray greyscale:grayscale
    instalment:installment jewellery:jewelry kerb:curb licence:license
    liquorice:licorice manoeuvre:maneuver medallist:medalist mould:mold moult:molt
    moustache:mustache offence:offense panellist:panelist plough:plow practise:practice
    pretence:pretense pyjama:pajama rouble:ruble sceptic:skeptic
    sceptical:skeptical scepticism:skepticism skilful:skillful speciality:specialty
    specialitie:specialtie triall:trial tyre:tire wilful:willful woollen:woolen yoghurt:yogurt
"""


def _inflect_word(word: str) -> list[str]:
    stem = word.removesuffix("e")
    return [word, word + "s", stem + "ed", stem + "ing"]


def _build_lookbehinds(stems: str, literal: str, operator: str = "=") -> list[str]:
    """Return an assertion for each of `stems`, to follow `literal` in a pattern."""
    return [f"(?<{operator}{stem}{literal})" for stem in stems.split()]


_AMERICAN_WORDS = {
    british: american
    for entry in _IRREGULAR_WORDS.split()
    for british, american in zip(*map(_inflect_word, entry.split(":")), strict=True)
}
# Each pattern starts with a literal, which `re` finds much faster than an alternation.
_RULES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in {
        f"ur(?<=our)(?:{'|'.join(_build_lookbehinds(_OUR_STEMS, 'ur'))})": "r",
        f"re(?=s?$)(?:{'|'.join(_build_lookbehinds(_RE_STEMS, 're'))})": "er",
        r"is(?=(?:e[drs]?|ers|ements?|ing(?:ly)?|abl[ey]|ability|ation(?:s|al|ally)?)$)"
        r"(?<=[a-z]{2}[b-df-hj-np-tvxz]is)"
        + "".join(_build_lookbehinds(_ISE_EXCEPTIONS, "is", "!")): "iz",
        r"lys(?<=[ao]lys)(?=(?:e[drs]?|ers|ing|able)$)": "lyz",
        r"logu(?:(?<=[nit]alogu)|(?<=homologu))(?:e(?=s?$)|(?=ed|ing))": "log",
        r"ae(?:(?=mi[ac]|sthe|tiol)|(?<=hae)(?=m)|(?<=[fn]ae)(?=c)|(?<=pae)(?=d)|(?<=palae)"
        r"|(?<=^cae)(?=sium|sarean)|(?<=mediae))": "e",
        r"oe(?:(?<=^oe)(?=dem|soph|str)|(?<=^foe)(?=t)|(?<=^coe)(?=liac)|(?<=homoe)(?=o)"
        r"|(?<=pnoe)|(?<=rrhoe))": "e",
        r"gramme(?=s?$)": "gram",
        r"sulph": "sulf",
        r"dgement": "dgment",
    }.items()
]


def americanize_words(words: list[str]) -> list[str]:
    """Return the American spelling of each of the lowercase `words`. Other words are unchanged."""
    lines = "\n".join(map(_AMERICAN_WORDS.get, words, words, strict=True))
    for pattern, replacement in _RULES:
        lines = pattern.sub(replacement, lines)
    return lines.split("\n") if words else []
