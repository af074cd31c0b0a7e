from orbis_ray.cli.parts.retraining import retrained_checkpoint
from orbis_ray.export.choice import Choice
from orbis_ray.store import files
from tests.sweeps import brief, run


def test_a_row_is_trained_again_with_the_finder_that_it_had(tmp_path):
    variant = {"method": "adjust+errors", "train.steps": 4, "train.optimizer": "sgd", "select": "val_overall"}
    results = run(brief({"train.eval_every": 2}, variants={"mine": variant}), tmp_path).results
    (row,), trials = results.plan.rows, files.children(f"{results.store.root}/trials")
    checkpoint = retrained_checkpoint(results.store, Choice(results.plan, row))
    assert files.children(f"{results.store.root}/trials") == trials
    assert checkpoint.record.metrics["test_overall"] == results.record(row).metrics["test_overall"]
