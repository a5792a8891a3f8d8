"""Whatever a user does, in whatever order, nothing that is referred to is lost."""

import json
import random
import shutil
from pathlib import Path

import pytest

from orchestrator import clean_store, load_results
from orchestrator.tracking.mlflow_store import sqlite_uri
from tests.helpers import fewshot, runs_in, store_in, sweep, train
from tests.keeping.stores import (
    FLAGS,
    SIZE,
    answer_of,
    killed_at,
    register,
    write_sweep,
)
from trainers import load_model

FILES = ("mine.yaml", "other/mine.yaml")
RATES = (0.01, 0.02, 0.03)
ACTIONS = ("sweep", "edit", "train", "register", "copy", "redo", "kill", "clean")
# About as many as a redo makes.
MOST_WRITES = 40


class History:
    def __init__(self, folder, seed):
        self.folder, self.rng = folder, random.Random(seed)
        # The rate in each file, and the rate of each table that has finished.
        self.written, self.tables = {FILES[0]: 0.01, FILES[1]: 0.02}, {FILES[0]: 0.01}
        self.trained, self.registered, self.left_behind = set(), {}, []
        # Trials that no table showed when they were freed.
        self.freed = set()
        write_sweep(folder / FILES[1], 0.02)

    def sweep(self, *flags, file=None):
        file = file or self.rng.choice(FILES)
        sweep(self.folder, file, *FLAGS, *flags)
        self.tables[file] = self.written[file]

    def edit(self):
        file = self.rng.choice(FILES)
        self.written[file] = self.rng.choice([x for x in RATES if x != self.written[file]])
        write_sweep(self.folder / file, self.written[file])
        self.sweep(file=file)

    def train(self):
        options = (f"{key}={value}" for key, value in SIZE.items())
        said = train(self.folder, *options, f"lr={self.written[self.rng.choice(FILES)]}")
        self.trained.add(Path(json.loads(said.stdout)["model"]).relative_to(self.folder))

    def register(self):
        store = store_in(self.folder)
        store.prepare_for_writing()
        runs = [
            run
            for run in runs_in(self.folder)
            if "model_id" in run.data.tags
            and f"models:/{run.info.run_id}/1" not in self.registered
            and any(x.path == "model.pt" for x in store.client.list_artifacts(run.info.run_id))
        ]
        if runs:
            address = register(self.folder, self.rng.choice(runs))
            self.registered[address] = answer_of(self.folder, address)

    def copy(self):
        """The whole folder, to go on in the copy, or the database alone, to clean from there."""
        if self.rng.random() < 0.5:
            self.left_behind += self.folder.rglob("model.pt")
            self.folder = Path(shutil.copytree(self.folder, f"{self.folder}+"))
            return
        (alone := self.folder.parent / f"alone-{self.rng.getrandbits(32)}").mkdir()
        env = {"MLFLOW_TRACKING_URI": sqlite_uri(Path(shutil.copy("mlflow.db", alone)))}
        write_sweep(alone / "mine.yaml", 0.04)
        sweep(self.folder, alone / "mine.yaml", *FLAGS, env=env)
        fewshot(self.folder, "clean", "--delete", "--searches", env=env)

    def redo(self):
        self.sweep("--redo=method=protonet")

    def kill(self):
        with killed_at(self.rng.randrange(MOST_WRITES)):
            self.sweep("--redo=method=protonet", file=self.rng.choice(sorted(self.tables)))

    def clean(self):
        trials = clean_store(delete=True, searches=True)
        shown = {
            x
            for file in self.tables
            for x in load_results(file, overrides=SIZE).evaluations["trial_id"]
        }
        self.freed |= set(trials["trial_id"][trials["state"] == "freed"]) - shown

    def check(self):
        for file, rate in self.tables.items():
            results = load_results(file, overrides=SIZE)
            (figure,) = results.compiled[0].figures
            assert (figure.seeds, *results.evaluations["lr"]) == (1, rate)
            (row,) = results.evaluations.itertuples()
            model = self.folder / "trials" / row.trial_id / "model.pt"
            run = results.store.holders[row.evaluation_id].run_id
            logged = self.folder / "mlartifacts" / run / "artifacts" / "model.pt"
            # A table that returns to a trial after it was freed has its scores alone.
            if row.trial_id not in self.freed:
                assert [load_model(x).config.lr for x in (model, logged)] == [rate] * 2
        for model in self.trained:
            assert load_model(self.folder / model).config.lr in RATES
        for address, answer in self.registered.items():
            assert answer_of(self.folder, address) == answer
        assert all(each.exists() for each in self.left_behind)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 6))]
)
def test_every_model_that_is_referred_to_loads_and_every_table_rebuilds(folder, seed, monkeypatch):
    history = History(folder, seed)
    for action in history.rng.sample([*ACTIONS, "edit", "kill", "clean"], len(ACTIONS) + 3):
        print(action)
        getattr(history, action)()
        monkeypatch.chdir(history.folder)
        history.check()
    # So that whatever is left is needed only by what is not a table.
    for file in FILES:
        history.written[file] = 0.05
        write_sweep(history.folder / file, 0.05)
        history.sweep(file=file)
    history.clean()
    history.check()
