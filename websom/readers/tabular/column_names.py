"""Conventional names of id, title and text columns, and matching against them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


# Normalized names, in order of preference.
ID_NAMES = _split_names(
    """id docid documentid docno uid uuid guid issuekey key citekey citationkey eid pmid pmcid
    utuniquewosid ticketid ticketnumber ticketno ticket caseid casenumber recordid articleid
    paperid identifier"""
)
TITLE_NAMES = _split_names(
    """title documenttitle articletitle itemtitle titleprimary primarytitle
    headline subject ticketsubject heading titel
    titre título titulo titolo betreff objet asunto заголовок 标题 タイトル shortdescription
    summary name"""
)
DEFINITE_TEXT_NAMES = _split_names(
    """text body content contents abstract abstractnote fulltext pagecontent texte texto testo
    inhalt текст 内容 正文 本文"""
)
PROBABLE_TEXT_NAMES = _split_names(
    """description ticketdescription message comment comments review reviewtext summary question
    answer resolution note notes details feedback response post tweet passage document article
    sentence transcript beschreibung nachricht kommentar descripción descrizione résumé"""
)
_KNOWN_NAMES = {*ID_NAMES, *TITLE_NAMES, *DEFINITE_TEXT_NAMES, *PROBABLE_TEXT_NAMES}
# Lists of people and sources pass for free text, but do not describe the row's subject.
_METADATA_ONLY_NAME = re.compile(
    r"author|affiliation|reference|funding|address|keyword|tags$|attachment|url|link$|editor"
    r"|publisher|rights|licen[cs]e|^extra$|^file$|path$|journal|booktitle|sourcetitle"
    r"|publicationtitle|conference|sponsor|useragent|periodical|titlesecondary"
)
# Objects that wrap the row's own fields: "fields.summary" is the row's title, whereas "user.id"
# and "author.name" describe another entity.
_WRAPPER_PREFIX = re.compile(r"^(fields|_source|data|attributes|properties)\.")


@lru_cache(4096)
def normalize_column_name(name: str) -> str:
    """Case-fold `name`, and remove its spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def normalize_leaf_name(name: str) -> str:
    """Normalize the last component of a dotted name, without the suffix of a duplicate column."""
    return normalize_column_name(name.rpartition(".")[2]).rstrip("0123456789")


def is_known_column_name(name: str) -> bool:
    """Return whether `name` is a conventional name of an id, title or text column."""
    return len(name) < 40 and normalize_column_name(name) in _KNOWN_NAMES


def is_metadata_only_name(name: str) -> bool:
    """Return whether a column called `name` is never inferred to be text."""
    if name in ("_tag", "_topic_label") or name.startswith("_predicted."):  # of a WEBSOM export
        return True
    return _METADATA_ONLY_NAME.search(normalize_column_name(name)) is not None


def rank_matching_names(names: Iterable[str], preferred_names: tuple[str, ...]) -> list[str]:
    """Return the `names` that normalize to one of `preferred_names`, the most preferred first."""
    matches = []
    for name in names:
        normalized = normalize_column_name(_WRAPPER_PREFIX.sub("", name))
        if normalized in preferred_names:
            matches.append((preferred_names.index(normalized), name != normalized, name))
    return [name for *_, name in sorted(matches)]


def format_name_list(names: Sequence[str], max_count: int = 40) -> str:
    """Join the first `max_count` names for a message, followed by the count of the others."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(name[:60] for name in names[:max_count]) + suffix
