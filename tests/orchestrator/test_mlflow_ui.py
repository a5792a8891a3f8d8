"""A finished folder, moved elsewhere, in MLflow's real UI and through MLflow's own model loader."""

import base64
import json
import os
import re
import shutil
import socket
import sysconfig
from contextlib import contextmanager, suppress

import mlflow
import pandas as pd
import pytest
import requests

from orchestrator.tracking.mlflow_store import TRIALS
from tests.helpers import (
    TINY_FLAGS,
    fewshot,
    runs_in,
    start,
    store_in,
    sweep,
    terminate_as_slurm_does,
    wait_for,
    write_own,
)
from trainers import Predictor

FILES = {
    "both.yaml": "include: [weights.yaml, other one.yaml]",
    "weights.yaml": "options: {method: incopon}\nrows: {weighting: [equal, probability]}",
    "other one.yaml": "rows: [{label: sound}, {label: far too fast, options: {lr: 1e30}}]",
}


@pytest.fixture(scope="module")
def moved(tmp_path_factory, shared_ray):
    (folder := tmp_path_factory.mktemp("ui") / "first").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    said = sweep(folder, "both.yaml", *TINY_FLAGS, status=1)
    shutil.rmtree(folder / "trials")
    return folder.rename(folder.with_name("second")), said


@contextmanager
def serving(folder, *command, path="", env=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def answers():
        assert process.poll() is None, process.communicate()
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/{path}", timeout=60).ok

    with start(folder, "-m", *command, "--port", port, env=env) as process:
        try:
            wait_for(answers)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            terminate_as_slurm_does(process.pid)


def test_the_report_names_a_failed_trial_and_keys_a_curve_by_its_own_scoring(moved, browser):
    (page := browser.new_page()).goto((moved[0] / "results/both/report.html").as_uri())
    assert "A trial of far too fast failed: " in page.locator("#table-2 .failure").inner_text()
    assert page.locator("#table-1 .key").all_inner_texts() == ["● weighting=probability"]


def test_runs_can_be_told_apart_and_found_by_sweep_table_and_row(moved):
    store, runs = store_in(moved[0]), runs_in(moved[0])
    assert len({run.info.run_name[:20] for run in runs}) == len(runs) == 4
    filters = ("`sweep.both` = 'yes'", "`table.other_one` != ''", "`table.weights` LIKE '%=equal%'")
    assert [len(list(store.runs(TRIALS, where=f"tags.{x}"))) for x in filters] == [4, 2, 1]
    names = {path.name for path in moved[0].rglob("explanation-*")}
    assert {
        f"explanation-test_episodes=6-test_queries=2-{x}right-1.png"
        for x in ("", "weighting=equal-")
    } <= names
    assert "/#/experiments/1/runs?workflowType=machine_learning" in moved[1].stderr.replace(
        "/2/", "/1/"
    )


@pytest.mark.slow
def test_the_printed_address_and_the_reports_link_open_the_runs(moved, browser):
    folder, page = moved[0], browser.new_page(viewport={"width": 1400, "height": 900})
    with serving(folder, "orchestrator.ui") as (process, server):
        page.goto(process.stdout.readline().split()[-1])
        names = page.locator("a[href*='/runs/']").filter(has_text="(demo)")
        wait_for(lambda: names.count() == 4, 120)
        report = (folder / "results/both/report.html").read_text(encoding="utf-8")
        link = re.search(r'href="http://127.0.0.1:5000([^"]*)"', report)[1].replace("&amp;", "&")
        (page := browser.new_page()).goto(server + link)
        names = page.locator("a[href*='/runs/']").filter(has_text="(demo)")
        wait_for(names.count, 120)
        assert [text.split(": ")[1].split()[0] for text in names.all_inner_texts()] == ["incopon"]
        run_id = names.get_attribute("href").split("/runs/")[1].partition("?")[0]
        listed = requests.get(f"{server}/api/2.0/mlflow/artifacts/list?run_id={run_id}", timeout=60)
        assert "model.pt" in [each["path"] for each in listed.json()["files"]]
        assert "is not free" in fewshot(folder, "ui", "--port", server[17:], status=2).stderr


@pytest.fixture
def asked(moved, tmp_path):
    """A logged model's address, a table of photos for it, and what `predict` answers for those."""
    store = store_in(moved[0])
    store.prepare_for_writing()
    (run,) = store.runs(TRIALS, where="tags.`table.weights` != ''")
    files = sorted(write_own(tmp_path / "mine", "ab", images=2, marked_every=0).rglob("*.png"))
    new = [files[n].rename(tmp_path / f"{n}.png") for n in (1, 3)]
    images = [path.read_bytes() for path in (files[0], *new, files[2])]
    weights = store.artifact(run.info, "model.pt", str(tmp_path))
    answers = Predictor(weights, tmp_path / "mine").predict(new)
    expected = [(f"../{x.label}", pytest.approx(x.probability, abs=1e-4)) for x in answers]
    table = pd.DataFrame({"image": images, "label": ["../a", None, None, "../b"]})
    return f"models:/{run.data.tags['model_id']}", table, expected


def test_mlflows_loader_classifies_a_photo_from_the_runs_own_weights(moved, asked, monkeypatch):
    address, table, expected = asked
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store_in(moved[0]).uri)
    answers = mlflow.pyfunc.load_model(address).predict(table)
    assert list(answers.itertuples(index=False, name=None)) == expected
    assert len(list(moved[0].rglob("MLmodel"))) == 2
    assert len(list(moved[0].rglob("*.pt"))) == 3


@pytest.mark.slow
def test_mlflow_serves_it(moved, asked):
    address, table, expected = asked
    table["image"] = [base64.b64encode(each).decode() for each in table["image"]]
    command = ("mlflow", "models", "serve", "-m", address, "--env-manager", "local")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with serving(moved[0], *command, path="ping", env={"PATH": path}) as (_, server):
        rows = json.loads(table.to_json(orient="records"))
        reply = requests.post(
            f"{server}/invocations", json={"dataframe_records": rows}, timeout=120
        )
    assert [tuple(each.values()) for each in reply.json()["predictions"]] == expected
