import importlib
import json
import sys
import uuid

import pytest

import orbis_ray
from orbis_ray.errors import InputError, StageError
from orbis_ray.graph import code
from orbis_ray.graph.code import code_digest, load_same_code, modules_used, parse_source, pin_imported_code
from tests.release import keyed_modules


def digest(source):
    return parse_source(source.encode(), "package")[0]


def test_docstrings_comments_and_layout_are_not_code():
    assert digest('"""Doc."""\ndef f(a):\n    """Doc."""\n    return (a\n + 1)  # why') == digest(
        "def f(a): return a + 1"
    )
    assert digest("def f(a): return a + 2") != digest("def f(a): return a + 1")


def test_an_edit_to_a_method_cannot_reach_the_encoder_or_another_method():
    for root in ("orbis_ray.openset.simclr", "orbis_ray.embedding.scan", "orbis_ray.training.stage"):
        assert not [
            name for name in modules_used((root,)) if name.startswith(("orbis_ray.methods", "orbis_ray.planning"))
        ]
    assert "orbis_ray.methods.parts.difficulty" in modules_used(("orbis_ray.methods.lff",))
    assert "orbis_ray.methods.lff" not in modules_used(("orbis_ray.methods.vanilla", "orbis_ray.methods.orbis"))


def test_imports_inside_functions_count():
    assert "orbis_ray.training.trial" in modules_used(("orbis_ray.training.stage",))


def test_a_worker_with_other_code_refuses_the_work():
    with pytest.raises(StageError, match="code differs"):
        load_same_code(("orbis_ray.methods.vanilla",), "another digest")


def test_a_dotted_import_brings_in_its_package():
    assert parse_source(b"import mine.losses", "")[1] == {"mine", "mine.losses"}


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The name and file of a further module of the package."""
    path = tmp_path / f"module_{uuid.uuid4().hex}.py"
    path.write_text("WEIGHT = 1")
    monkeypatch.setattr(orbis_ray.__spec__, "submodule_search_locations", [*orbis_ray.__path__, str(tmp_path)])
    monkeypatch.setattr(orbis_ray, "__path__", orbis_ray.__spec__.submodule_search_locations)
    yield f"orbis_ray.{path.stem}", path
    sys.modules.pop(f"orbis_ray.{path.stem}", None)


def test_a_key_made_after_an_edit_describes_the_code_that_runs(module):
    name, path = module
    importlib.import_module(name)
    pin_imported_code()
    path.write_text("WEIGHT = 2")
    assert modules_used((name,)) == {name: digest("WEIGHT = 1")}
    with pytest.raises(InputError, match="Start Python again"):
        pin_imported_code()
    path.write_text("WEIGHT = 1  # a comment")
    pin_imported_code()


def test_an_edit_between_keying_and_importing_is_refused(module):
    name, path = module
    planned = code_digest((name,))
    path.write_text("WEIGHT = 2")
    with pytest.raises(StageError, match="code differs"):
        load_same_code((name,), planned)


def test_an_upgrade_keeps_a_key_until_a_version_is_raised_and_a_local_edit_does_not(module, monkeypatch):
    name, path = module

    def key(source, is_released=True, version=None):
        path.write_text(source)
        for function in filter(lambda each: hasattr(each, "cache_clear"), vars(code).values()):
            function.cache_clear()
        table = {name: code.release_entry(name)} if is_released else {}
        monkeypatch.setattr(code, "_released", lambda: table)
        monkeypatch.setattr(code, "VERSIONS", {name: version} if version else {})
        return code_digest((name,))

    released = key("MESSAGE = 'one wording'")
    assert key("MESSAGE = 'another'") == released
    assert len({released, key("MESSAGE = 'another'", version=2), key("MESSAGE = 'mine'", is_released=False)}) == 3


def test_the_table_of_released_modules_is_current():
    stored = {name: [entry[0], *entry[2:]] for name, entry in json.loads(code.RELEASED.read_text()).items()}
    now = {name: [(entry := code.release_entry(name))[0], *entry[2:]] for name in keyed_modules()}
    assert stored == now, "run `python -m tests.release`"
