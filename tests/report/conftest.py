import pytest

from orbis_ray.store.entries import Store


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "out"))


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr("orbis_ray.report.html.drawing.draw", lambda chart: ("<svg></svg>", b"%PDF"))
