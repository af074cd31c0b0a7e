"""Every example in the manual is run, at a tiny size on generated images, and every link leads somewhere.

The commands of the studies and benchmarks need real data, so here only their arguments and files are checked.
"""

import csv
import dataclasses
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from orbis_ray.cli.app import app
from orbis_ray.runner import Invocation
from orbis_ray.spec.sweep_file import TOP_LEVEL
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import invocations
from tests import trees
from tests.clusters import slow
from tests.sweeps import ENVIRONMENT, ROOT, document, forecast
from tests.test_ablations import TINY, data  # noqa: F401 (a fixture, which sets $DATA)

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
STUDIES = [ROOT / "benchmarks/README.md", *sorted(ROOT.glob("ablations/*/README.md"))]
OURS = re.compile(r"(?:orbis-ray|\S*python -m orbis_ray(\.sweep)?) (.*)")
# These wait for ever, need a cluster or a bucket, or import a plug-in for good. They have tests of their own, and here
# only their arguments are checked.
NOT_RUN_HERE = re.compile(r"^ui |^slurm |s3://|--address|decoupling|\bhard\b")


def blocks(language, pages=MANUAL):
    return [
        (p.name, text) for p in pages for text in re.findall(rf"```{language}\n(.*?)```", p.read_text("utf-8"), re.S)
    ]


def commands(pages):
    lines = (line for _, text in blocks("sh", pages) for line in text.replace("\\\n", " ").splitlines())
    parts = (re.sub(r"^([A-Z_]+=\S+ )+", "", part.strip()) for line in lines for part in line.split("&&"))
    found = filter(None, map(OURS.fullmatch, parts))
    return list(dict.fromkeys(shlex.join(shlex.split("sweep " * bool(m[1]) + m[2], comments=True)) for m in found))


def parse(line):
    verb, *arguments = shlex.split(line)
    assert typer.main.get_command(app).commands[verb].make_context(verb, arguments).params


def name_of(page):
    return str(page.relative_to(ROOT))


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
    shutil.copy(ROOT / "examples/script/train.py", folder)
    for number in range(8):
        trees.save(folder / f"new-photos/{('cow', 'camel')[number % 2]}/new{number}.png", number % 2)
    people = (f"{20 + n * n % 41},{'abc'[n % 3]},{30 + n % 7},{('low', 'high')[n % 2]}\n" for n in range(80))
    (folder / "pay.data").write_text("".join(people))
    (folder / "people.csv").write_text("age,job,hours,hired\n" + (folder / "pay.data").read_text())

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


@pytest.mark.parametrize("line", commands(MANUAL))
def test_commands(line, workspace):
    if NOT_RUN_HERE.search(line):
        parse(line)
        return
    line = line.replace(" ID", f" {invocations(Store('runs'), 'component')[0]}").replace("--to my-model", "--to other")
    invoke(line.replace(" --delete", "") if "--keep-last" in line else line)


@pytest.mark.parametrize("line", commands(STUDIES))
def test_commands_of_the_studies(line):
    parse(line)
    for name in re.findall(r"\bablations/[\w/]+\.yaml", line):
        assert (ROOT / name).exists(), name


@pytest.mark.parametrize("page", [*MANUAL, *STUDIES], ids=name_of)
def test_scripts_exist_and_have_the_options_that_they_are_given(page):
    script = r"python (?:-m (benchmarks[\w.]*)|((?:benchmarks|ablations|examples)/\S+\.py))([^`#\n]*)"
    for module, file, arguments in re.findall(script, page.read_text("utf-8")):
        path = ROOT / (file or module.replace(".", "/"))
        source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
        for option in re.findall(r"--[\w-]+", arguments):
            assert f'"{option}"' in source, (path, option)


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_no_example_hides_under_a_fence_that_is_not_run(page):
    fences = set(re.findall(r"^```(\w*)", page.read_text("utf-8"), re.M)[::2])
    assert fences <= {"sh", "yaml", "python", "py", "csv", "latex", *(["text"] if page.name == "README.md" else [])}


def test_the_table_is_read(tmp_path):
    [(_, text)] = blocks("csv")
    (tmp_path / "labels.csv").write_text(text)
    for row in csv.DictReader(text.splitlines()):
        trees.save(tmp_path / row["path"])
    assert forecast({"base": {"dataset": "table", "data.root": str(tmp_path / "labels.csv")}}, tmp_path).counts.rows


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


@slow
def test_examples_that_start_ray():
    """They are fenced as `py`."""
    callback, tuner = (text for _, text in blocks("py"))
    Path("curves.py").write_text(callback)
    sweep = {"base": {"train.steps": 2}}
    code = f"import orbis_ray; orbis_ray.run_sweep({sweep}, out='ray', tracking=False, callbacks=['curves.py:Curves'])"
    assert "vanilla, seed 0 0.001 2" in python(f"import os; os.dup2(1, 2)\n{code}")
    assert "train.lr" in python(tuner.replace("num_samples=8", "num_samples=1"))


def test_plug_in_examples_train_together(workspace):
    (workspace / "mine.py").write_text("\n".join(text for page, text in blocks("python") if page == "own-method.md"))
    for split in ("train", "test"):
        for number in range(8):
            trees.save(workspace / f"pets/{split}/{('cat', 'dog')[number % 2]}_{number}.jpg", number % 2)
    base = {"method": "focal+decoupling", "model": "shallow", "dataset": "pets", "data.root": "pets", "data.size": 16}
    sweep = {"plugins": ["mine.py"], "base": base | {"train.steps": 100}, "metric": "top_two"}
    readme = next(document(text) for page, text in blocks("yaml") if page == "README.md" and "plugins:" in text)
    readme["base"]["train.steps"] = 2
    sweeps = [sweep, readme | {"grid": {"method": ["hard"]}, "seeds": 1}]
    code = (
        f"from tests.sweeps import run\nfor sweep in {sweeps!r}: print(run(sweep, 'own').results.rows()[0]['status'])"
    )
    assert python(code) == "done\ndone\n"


def test_the_tutorial_ends_in_a_paper_and_a_leaderboard():
    [board] = (text for page, text in blocks("yaml") if page == "tutorial.md" and "extends:" in text)
    brief = ["train.steps=2", "train.lr=1e-3", "rho=1%", "seeds=2", "variants=[vanilla, hard]"]
    code = (
        "import os; from pathlib import Path; from tests.sweeps import run, sweep_of\n"
        "os.environ['DATA'] = 'data'\n"
        f"run(Path('examples/hard.yaml'), 'runs', *{brief})\n"
        f"print(*(cell.variant for cell in sweep_of({board!r}).cells))"
    )
    assert {"vanilla", "lff", "hard"} <= set(python(code).split())
    [(_, paper)] = blocks("latex")
    label, table = re.search(r"ref(\{.*?\}).*input\{(.*?)\}", paper, re.S).groups()
    assert f"\\label{label}" in Path(f"{table}.tex").read_text("utf-8")
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(paper)
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, check=True)


def test_the_tutorial_shows_its_example_files():
    for language, name in [("python", "hard.py"), ("yaml", "hard.yaml")]:
        assert ("tutorial.md", (ROOT / "examples" / name).read_text("utf-8")) in blocks(language)


@pytest.mark.parametrize("page", [*MANUAL, *STUDIES], ids=name_of)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], target


def test_the_code_names_only_pages_that_exist():
    for folder in ("orbis_ray", "ablations", "benchmarks", "examples", "cluster"):
        for path in [*ROOT.glob(f"{folder}/**/*.py"), *ROOT.glob(f"{folder}/**/*.yaml")]:
            for page in re.findall(r"\bdocs/[\w-]+\.md", path.read_text("utf-8")):
                assert (ROOT / page).exists(), (path, page)
