import pytest

from orbis_ray.store.entries import Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(str(tmp_path_factory.mktemp("out")))
