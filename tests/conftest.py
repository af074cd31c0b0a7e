import os
from types import SimpleNamespace

import pytest

# The tests' tensors are tiny, so further threads only wait for each other, and for the tests that run beside them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Some data sets default to a model on the Hugging Face Hub, which no test may contact.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture
def disk(monkeypatch):
    """The disk that the node cache sees. It has room however full this machine's is, until a test changes that."""
    usage = SimpleNamespace(total=10**12, free=10**12)
    monkeypatch.setattr("orbis_ray.store.node_cache.shutil", SimpleNamespace(disk_usage=lambda folder: usage))
    return usage


@pytest.fixture(scope="session", autouse=True)
def _no_shortcuts_by_default():
    """The test for shortcuts would add scorings and trials to each of the many sweeps on a table or a folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orbis_ray.planning.shortcuts.TESTED_BY_DEFAULT", ())
        yield


@pytest.fixture
def shortcuts_by_default(monkeypatch):
    from orbis_ray.data.own_data import OwnData

    monkeypatch.setattr("orbis_ray.planning.shortcuts.TESTED_BY_DEFAULT", (OwnData,))
