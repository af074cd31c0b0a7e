"""The commands that export each leader's model."""

import shlex

from orbis_ray.evaluation.bounds import score_of
from orbis_ray.report.blocks import MOST_ROWS, Block, Command
from orbis_ray.report.html.sections.verdicts import leader_sentence
from orbis_ray.results import words
from orbis_ray.results.cells import before_any_look
from orbis_ray.results.summary import Summary


def models(summary: Summary) -> list[Block]:
    """A command for the leader on validation of each data set and ρ, with the seed that is best there."""
    results, out = summary.results, shlex.quote(summary.results.store.out)
    blocks: list[Block] = []
    for contest in summary.contests[:MOST_ROWS]:
        if (line := contest.leader) and line.cell.rows[0].has_thresholds:
            blocks.append(f"{leader_sentence(contest)} Export its host, and apply the thresholds below.")
        elif line:
            rows = before_any_look(line.cell, results.plan).finished_rows or line.cell.finished_rows
            row = max(rows, key=lambda row: results.score(row) or 0)
            settings = "".join(f", {words.setting_name(k)} = {words.rounded(k, v)}" for k, v in line.chosen.items())
            score = "validation with the shortcut broken" if contest.is_ranked_without_shortcuts else "validation"
            best = f"The best on {score} on {contest.title} is “{line.name}”{settings}, seed {row.seed}"
            if line.cell.trials[row.seed].entry.meta.get("saved_files") != 0:
                rule = score_of(line.cell.rule)  # `export` adds the sweep's bounds
                command = f"orbis-ray export {(row.key or '')[:12]} --select {rule} --out {out}"
                blocks += [f"{best}:", Command(command)]
            else:
                blocks.append(f"{best}. It saved no model.")
        elif any(each.cell.records for each in contest.lines):
            blocks.append(leader_sentence(contest))
    other: list[Block] = [
        "This writes any row's model, given its key from results.csv:",
        Command(f"orbis-ray export KEY --out {out}"),
    ]
    return [*blocks, *other] if blocks else []
