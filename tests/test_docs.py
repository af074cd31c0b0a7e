"""Every example in the docs is run, at a tiny size on generated images, and every link leads somewhere."""

import csv
import dataclasses
import re
import shlex
import subprocess
import sys

import pytest
import typer.main
from typer.testing import CliRunner

from orbis_ray.cli.app import app
from orbis_ray.runner import Invocation
from orbis_ray.spec.sweep_file import TOP_LEVEL
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import invocations
from tests import trees
from tests.sweeps import ENVIRONMENT, ROOT, document, forecast
from tests.test_ablations import TINY, data  # noqa: F401 (a fixture, which sets $DATA)

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
OURS = re.compile(r"(?:orbis-ray|\S*python -m orbis_ray(\.sweep)?) (.*)")
# These wait for ever, need a cluster or a bucket, or import a plug-in for good. They have tests of their own, and here
# only their arguments are checked.
NOT_RUN_HERE = re.compile(r"^ui |^slurm |s3://|--address|decoupling|\bhard\b")


def blocks(language):
    return [
        (p.name, text) for p in PAGES for text in re.findall(rf"```{language}\n(.*?)```", p.read_text("utf-8"), re.S)
    ]


def commands():
    parts = (part.strip() for _, text in blocks("sh") for line in text.splitlines() for part in line.split("&&"))
    found = filter(None, map(OURS.fullmatch, parts))
    return list(dict.fromkeys(shlex.join(shlex.split("sweep " * bool(m[1]) + m[2], comments=True)) for m in found))


def invoke(line):
    ended = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output


@pytest.fixture(scope="module", autouse=True)
def workspace(tmp_path_factory, data):  # noqa: F811
    """The files that the docs speak of. Sweeps run in this process, and only the first is mirrored to MLflow."""
    folder, opened = tmp_path_factory.mktemp("docs"), Invocation.open
    for name in ("ablations", "examples"):
        (folder / name).symlink_to(ROOT / name)
    table = trees.table(folder / "photos")
    with table.open() as file:
        rows = list(csv.reader(file))
    words = {"cat": "cow", "dog": "camel", "dark": "grass", "bright": "sand"}
    rows[-1][-1] = "rock"
    table.write_text("".join(",".join(words.get(field, field) for field in row) + "\n" for row in rows))
    trees.open_folder(folder / "unlabelled")
    trees.save(folder / "one-more.jpg")

    def tiny(source, overrides, options):
        small = [f"{key}={value}" for key, value in [*TINY.items(), ("orbis.top_k", "50%")]]
        options = dataclasses.replace(options, in_process=True, tracks=not (folder / "runs").exists())
        return opened(source, [*small, *overrides], options)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("ORBIS_OUT", raising=False)
        patch.setattr(Invocation, "open", tiny)
        invoke("sweep ablations/component.yaml")
        invoke("export component variant=none --to my-model")
        patch.setattr("orbis_ray.report.outputs.write_page", lambda *arguments: None)
        yield folder


@pytest.mark.parametrize("line", commands())
def test_commands(line, workspace):
    verb, *arguments = shlex.split(line)
    if NOT_RUN_HERE.search(line):
        assert typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
        return
    line = line.replace(" ID", f" {invocations(Store('runs'), 'component')[0]}").replace("--to my-model", "--to other")
    invoke(line.replace(" --delete", "") if "--keep-last" in line else line)


@pytest.mark.parametrize("text", [text for _, text in blocks("yaml") if "plugins:" not in text], ids=lambda t: t[:20])
def test_sweep_files(text, tmp_path):
    sweep = document(text)
    if not sweep.keys() <= set(TOP_LEVEL):
        sweep = {"base": sweep}
    if "data.aligned" in sweep.get("base", {}):
        sweep["base"] |= {"dataset": "table", "data.root": "photos/labels.csv"}
    assert forecast(sweep, tmp_path).counts.rows >= 1


def python(code):
    ended = subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_python_examples():
    """In one process, since each would spend seconds on imports."""
    examples = [text for page, text in blocks("python") if page not in ("own-method.md", "tutorial.md")]
    quiet = "import os, functools, orbis_ray; os.environ['MLFLOW_DISABLE_TELEMETRY'] = 'true'\n"
    without_ray = "orbis_ray.run_sweep = functools.partial(orbis_ray.run_sweep, in_process=True, tracking=False)\n"
    assert "lff" in python(quiet + without_ray + "".join(f"exec({text!r}, {{}})\n" for text in examples))


def test_plug_in_examples_train_together(workspace):
    (workspace / "mine.py").write_text("\n".join(text for page, text in blocks("python") if page == "own-method.md"))
    for split in ("train", "test"):
        for number in range(8):
            trees.save(workspace / f"pets/{split}/{('cat', 'dog')[number % 2]}_{number}.jpg", number % 2)
    base = {"method": "focal+decoupling", "model": "shallow", "dataset": "pets", "data.root": "pets", "data.size": 16}
    sweep = {"plugins": ["mine.py"], "base": base | {"train.steps": 100}}
    readme = next(document(text) for page, text in blocks("yaml") if page == "README.md")
    readme["base"]["train.steps"] = 2
    sweeps = [sweep, readme | {"grid": {"method": ["hard"]}, "seeds": 1}]
    code = (
        f"from tests.sweeps import run\nfor sweep in {sweeps!r}: print(run(sweep, 'own').results.rows()[0]['status'])"
    )
    assert python(code) == "done\ndone\n"


def test_the_tutorial_shows_its_example_files():
    for language, name in [("python", "hard.py"), ("yaml", "hard.yaml")]:
        assert ("tutorial.md", (ROOT / "examples" / name).read_text("utf-8")) in blocks(language)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], target
