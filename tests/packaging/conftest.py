"""These tests start from what `make wheels` built. Run them with `make test-packaging`."""

import shutil

import pytest

pytest.register_assert_rewrite("installing", "releasing")

from installing import Environment  # noqa: E402
from releasing import VERSION, Index, Tree  # noqa: E402


@pytest.fixture
def tree(tmp_path):
    yield Tree(tmp_path / "tree")
    shutil.rmtree(tmp_path / "tree")


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        yield server


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """An index that one `publish` has filled."""
    folder = tmp_path_factory.mktemp("published")
    with Index(folder / "index") as server:
        server.publisher_output = Tree(folder / "tree").publish(server).stdout
        yield server


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory):
    made = []

    def make(version):
        made.append(Environment(tmp_path_factory.mktemp(f"python{version}-"), version))
        return made[-1]

    yield make
    for environment in made:
        shutil.rmtree(environment.folder)


@pytest.fixture(scope="session")
def installed(published, new_environment):
    """Python 3.12, with Thor installed by name from the index."""
    environment = new_environment("3.12")
    environment.pip("install", "--index-url", f"{published.url}simple/", f"thor-cuda=={VERSION}")
    return environment
