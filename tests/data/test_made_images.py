import numpy as np

from orbis_ray.data.images import collection as images
from orbis_ray.embedding.segments import by_digest


def test_an_edit_to_the_code_changes_every_digest_but_not_the_order(monkeypatch):
    def made(code):
        monkeypatch.setattr(images, "code_digest", lambda modules: code)
        return by_digest(images.MadeImages.of("blank", 100, np.zeros, ((100, 4, 4, 3), "uint8"), "blank"))

    before, after = made("before"), made("after")
    assert not np.isin(before.digests, after.digests).any()
    assert [before.name(row) for row in range(100)] == [after.name(row) for row in range(100)]
