import pytest
from helpers import make_documents
from hypothesis import HealthCheck, settings

from websom import Index

# Seeded and quick. A first call may compile a kernel, so there is no deadline.
settings.register_profile(
    "websom",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("websom")


@pytest.fixture(scope="session")
def documents():
    return make_documents(600)


@pytest.fixture(scope="session")
def index(documents, tmp_path_factory):
    """Shared by all tests, so read-only."""
    with Index.build(documents, tmp_path_factory.mktemp("index")) as built:
        yield built


@pytest.fixture
def build_index(tmp_path_factory):
    return lambda sources, **options: Index.build(sources, tmp_path_factory.mktemp("i"), **options)
