"""NLTK's corpora, such as Reuters and Brown, as documents."""

import html
import re
import textwrap
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

lazy import nltk.corpus
lazy from nltk.corpus.reader import CorpusReader, PlaintextCorpusReader
lazy from nltk.corpus.util import LazyCorpusLoader
lazy from nltk.tokenize.treebank import TreebankWordDetokenizer

from websom import Document, InputError

_MAX_TITLE_LENGTH = 80
# A file name such as "ca01" or "14826", which is useless as a title.
_SERIAL_NUMBER = re.compile(r"[^\W\d_]{0,3}[\d_]*")


def nltk_documents(name: str) -> Iterator[Document]:
    """Read an NLTK corpus.

    Args:
        name: The corpus's name in `nltk.corpus`, such as "reuters". Case is ignored.

    Returns:
        One document for each file, with the metadata field "categories" if the corpus has them.

    Raises:
        InputError: If the corpus is unknown, is not installed, or does not hold running text.
    """
    corpus = getattr(nltk.corpus, name.lower(), None)
    if not isinstance(corpus, LazyCorpusLoader | CorpusReader):
        raise InputError(f"NLTK has no corpus {name!r}: try reuters, brown, inaugural or gutenberg")
    try:
        corpus.ensure_loaded()
    except LookupError as error:
        raise InputError(
            f"NLTK's data for {name} is not installed: run python -m nltk.downloader {name.lower()}"
        ) from error
    if not hasattr(corpus, "paras") and not hasattr(corpus, "tagged_sents"):
        raise InputError(f"NLTK's {name} is not a corpus of running text")
    return (_read_document(corpus, file_id) for file_id in corpus.fileids())


def _read_document(corpus: Any, file_id: str) -> Document:
    text = _read_text(corpus, file_id).strip()
    metadata = {"categories": corpus.categories(file_id)} if hasattr(corpus, "categories") else {}
    return Document(file_id, text, _choose_title(file_id, text), metadata)


def _read_text(corpus: Any, file_id: str) -> str:
    if isinstance(corpus, PlaintextCorpusReader):
        # `paras` would need a sentence tokenizer model, which is a separate download.
        return re.sub(r"&(lt|gt|amp);", lambda match: html.unescape(match[0]), corpus.raw(file_id))
    detokenize = TreebankWordDetokenizer().detokenize
    paragraphs = corpus.paras(file_id) if hasattr(corpus, "paras") else [corpus.sents(file_id)]
    return "\n\n".join(" ".join(map(detokenize, sentences)) for sentences in paragraphs)


def _choose_title(file_id: str, text: str) -> str:
    """Return an uppercase headline, else a descriptive file name, else the start of `text`."""
    first_line = text.partition("\n")[0].strip()
    stem = PurePosixPath(file_id).stem
    if first_line.isupper() and len(first_line) <= 2 * _MAX_TITLE_LENGTH:
        return " ".join(first_line.split())
    if not _SERIAL_NUMBER.fullmatch(stem):
        return re.sub(r"[-_]+", " ", stem)
    return textwrap.shorten(text[: 4 * _MAX_TITLE_LENGTH], _MAX_TITLE_LENGTH, placeholder="…")
