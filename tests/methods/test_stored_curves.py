"""An upgrade retrains nothing unless a version is raised, so arithmetic may not change without one."""

import pytest

from tests.curves import CASES, agrees, measured, stored


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_it_did_under_these_versions(store, case):
    now, before = measured(store, case), stored(case)
    assert before and now["versions"] == before["versions"], "store the curve with: python -m tests.curves"
    assert agrees(now["curve"], before["curve"]), "raise the changed module's version in orbis_ray/graph/versions.py"
