"""Search and explore a collection of documents on self-organizing maps."""

from websom.errors import InputError, StoreError, UnknownIdError, WebsomError

# Lazy, so that `websom --help` and the parser processes start without Numba.
lazy from websom.document import Document, Heading
lazy from websom.index import Index
lazy from websom.integrations.scikit_learn import FingerprintVectorizer
lazy from websom.learn.classifier import Classifier, Prediction
lazy from websom.learn.rules import Rule
lazy from websom.search.hit_list import HitList
lazy from websom.search.hits import Hit
lazy from websom.search.passages import Passage
lazy from websom.som.estimator import SOM

__all__ = [
    "SOM",
    "Classifier",
    "Document",
    "FingerprintVectorizer",
    "Heading",
    "Hit",
    "HitList",
    "Index",
    "InputError",
    "Passage",
    "Prediction",
    "Rule",
    "StoreError",
    "UnknownIdError",
    "WebsomError",
]
