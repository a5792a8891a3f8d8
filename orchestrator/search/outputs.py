"""What searches leave under `results/`: their trials, two plots, and a lone search's winner."""

import glob
import itertools
import os
import re
import warnings
from pathlib import Path

import optuna
import yaml
from matplotlib.figure import Figure
from optuna.trial import TrialState

from orchestrator.manifest import TableManifest, Tuning
from orchestrator.planning.plan import Plan, Tunings
from orchestrator.planning.searches import Search
from orchestrator.planning.sweep_file import WINNER, TableSpec, winners_title
from orchestrator.planning.sweep_schema import SWEEP_FORMAT
from orchestrator.search.study import SECONDS, Studies, counting
from trainers import plugins
from trainers.common.files import atomic, write_text
from trainers.common.words import counted

# Of a row's and a column's labels, in a file's name.
MOST_LETTERS = 60


def _write_winner(spec: TableSpec, table: TableManifest, tuning: Tuning, folder: Path) -> Path:
    """A file that runs the same trial, given the same budget and data."""
    assert spec.file

    def from_here(path: Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    fixed = spec.options | table.overrides
    content = {
        "version": SWEEP_FORMAT,
        "title": winners_title(spec.name),
        "note": f"These options were the best of {counted(tuning.tried, 'trial')} by validation "
        f"accuracy ({tuning.val_accuracy:.1f}%) on {table.cells[0].options['dataset']} at the "
        f"{table.budget} budget, with the code as it was then.",
        "winner_of": spec.name if spec.shipped else from_here(spec.file),
        "trials": tuning.asked,
        "plugins": [from_here(each.folder / each.module) for each in plugins.installed()],
        "options": {key: value for key, value in fixed.items() if key != "device"} | tuning.winner,
    }
    path = folder / f"{spec.name}{WINNER}.yaml"
    text = yaml.safe_dump(
        {k: v for k, v in content.items() if v}, sort_keys=False, allow_unicode=True
    )
    write_text(path, text)
    return path


def _history(study: optuna.Study) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    by_trial, by_progress = figure.subplots(1, 2)
    trials = study.trials
    scores = {n: t.values[0] for n, t in enumerate(trials, 1) if t.state == TrialState.COMPLETE}
    by_trial.plot(list(scores), list(scores.values()), "o", label="ran to the end")
    by_trial.step(
        list(scores), list(itertools.accumulate(scores.values(), max)), where="post", label="best"
    )
    # Their scores are of less training, so they get no height.
    stopped = [n for n in range(1, len(trials) + 1) if n not in scores]
    along_the_axis = by_trial.get_xaxis_transform()
    label = "stopped early or diverged"
    by_trial.plot(
        stopped, [0.03] * len(stopped), "x", c="grey", transform=along_the_axis, label=label
    )
    by_trial.set(xlabel="trial", ylabel="validation accuracy (%)")
    by_trial.locator_params(axis="x", integer=True)
    by_trial.margins(y=0.15)
    by_trial.legend()
    for each in trials:
        complete = each.state == TrialState.COMPLETE
        curve = dict(sorted(each.intermediate_values.items())) | (
            {100: each.value} if complete else {}
        )
        by_progress.plot(list(curve), list(curve.values()), ".-", c="C0" if complete else "grey")
    by_progress.set(xlabel="training done, over all stages (%)")
    return figure


def _importance(study: optuna.Study) -> Figure:
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(study)
    figure = Figure((7, 1.5 + 0.4 * len(shares)), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(shares)[::-1], list(shares.values())[::-1])
    count = len(study.get_trials(states=[TrialState.COMPLETE]))
    axes.set_xlabel(f"importance (PED-ANOVA), from the {count} trials that ran to the end")
    return figure


def _write_study(study: optuna.Study, stem: Path) -> list[Path]:
    """Importance needs two trials that ran to the end."""
    trials = study.trials_dataframe()
    trials = trials.drop(columns=trials.filter(regex=f"^user_attrs_{SECONDS}|^system").columns)
    write_text(table := Path(f"{stem}.trials.csv"), trials.to_csv(index=False, lineterminator="\n"))
    Path(f"{stem}.importance.png").unlink(missing_ok=True)
    figures = {Path(f"{stem}.history.png"): _history(study)}
    if len(study.get_trials(states=[TrialState.COMPLETE])) > 1:
        figures[Path(f"{stem}.importance.png")] = _importance(study)
    for path, figure in figures.items():
        with atomic(path) as draft:
            figure.savefig(draft, format="png", dpi=120)
    return [table, *figures]


def _stem(search: Search) -> str:
    if search.spec.is_one_search:
        return search.table
    words = re.sub(r"\W+", "-", search.name, flags=re.ASCII).strip("-")[:MOST_LETTERS]
    return f"{search.table}.search-{words}-{search.study[:4]}"


def write_searches(plan: Plan, tunings: Tunings, studies: Studies, folder: Path) -> list[Path]:
    files, tables = list[Path](), {table.name: table for table in plan.manifest.tables}
    for search in plan.searches:
        tuning = tunings[search.key]
        if tuning.winner and search.spec.is_one_search:
            files.append(_write_winner(search.spec, tables[search.table], tuning, folder))
        tried = counting(search, studies.trials(search.study, search.table))
        # A search that ended elsewhere has left only its winner.
        if tried and len(tried) == tuning.tried:
            (study := optuna.create_study(direction="maximize")).add_trials(tried)
            files += _write_study(study, folder / _stem(search))
    # An earlier command's would pass for this one's.
    for name in tables:
        for stale in set(folder.glob(f"{glob.escape(name)}.search-*")) - set(files):
            stale.unlink(missing_ok=True)
    return files
