"""What a user who takes a script apart is told, before and after it runs."""

from pathlib import Path

import pytest

from orbis_ray.cli.parts.forecast_text import failure_lines, forecast_lines
from orbis_ray.errors import InputError
from orbis_ray.report.html.sections.failures import failures
from orbis_ray.results.summary import summarise
from tests.estimators.test_command import RUN, SCRIPT, project, sweep_file  # noqa: F401 (a fixture)
from tests.sweeps import forecast, run

WITHOUT = {"idle": {"command.values.idle": 0}}


@pytest.fixture
def ablation(project):  # noqa: F811
    """Writes the sweep file. The best weight is 1."""

    def write(weights=(0, 1), retune=False, **top):
        top = {"ablate": {"without": WITHOUT, "retune": retune}, "grid": {"command.values.weight": list(weights)}} | top
        settings = {"method": "command", "command.run": [*RUN, "{idle}"], "command.values.idle": 1}
        return sweep_file(project, settings, **top)

    return write


@pytest.mark.parametrize(
    ("weights", "retune", "marked"), [((0, 1), False, 1), ((0, 1), True, 2), ((0, 1, 9), False, 0)]
)
def test_the_papers_table_marks_a_winner_on_an_edge(ablation, tmp_path, weights, retune, marked):
    latex = Path(run(ablation(weights, retune), tmp_path / "out").folder, "ablation.tex").read_text()
    assert latex.count(r"100.0 $\dagger$") == marked
    assert ("full at command.values.weight = 1 (high end)" in latex) == bool(marked)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("open(data + '/dev.csv')", "No such file"),
        ("print('id,p.no,p.yes\\n', file=open(out, 'w')); sys.exit()", ". Its log"),
    ],
)
def test_one_mistake_is_one_cause_whatever_its_log(ablation, tmp_path, change, cause):
    file = ablation(retune=True)
    file.with_name("train.py").write_text(SCRIPT.replace("#more", change))
    results = run(file, tmp_path / "out").results
    (line,) = failure_lines(results.plan, "failed")
    assert line.startswith("\n2 rows failed") and cause in line
    (table,) = failures(results, summarise(results).comparisons)
    assert len(table.bands[0].rows) == 1


def test_a_dry_run_counts_a_script_as_one_step_and_gives_a_race_as_a_bound(ablation, tmp_path):
    text = "\n".join(forecast_lines(forecast(ablation(seeds={"up_to": 5}), tmp_path / "out")))
    assert "the work is the above: at most 14 trials" in text  # two points on up to four seeds, and two rows on three
    assert "The most is 18 trials and 18 steps" in text


def test_a_dry_run_says_that_an_edit_is_why_tuning_runs_again(ablation, tmp_path):
    file = ablation()
    run(file, tmp_path / "out")
    file.with_name("train.py").write_text(SCRIPT + "edited = 1")
    ((reason, count),) = forecast(file, tmp_path / "out").stages["trials"].reasons.items()
    assert count == 2 and reason.endswith("train.py changed")


@pytest.mark.parametrize("design", ["factorial", "cumulative"])
def test_a_value_that_is_listed_like_a_column_is_refused_with_the_way_to_write_it(ablation, tmp_path, design):
    with pytest.raises(InputError, match=r"component 'idle' .* taken for a column.* as a mapping"):
        forecast(ablation(ablate={"without": ["x", "idle", "y"], "design": design}), tmp_path / "out")
