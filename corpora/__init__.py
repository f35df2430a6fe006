"""Named collections: the demo, NLTK's corpora and the BEIR test collections."""

from .beir import beir_folder
from .demo import DEMO_QUERIES, demo_documents, get_demo_version
from .nltk_corpus import nltk_documents

__all__ = ["DEMO_QUERIES", "beir_folder", "demo_documents", "get_demo_version", "nltk_documents"]
