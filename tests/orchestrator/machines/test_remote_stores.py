"""Checkpoints on S3, served by moto, and runs on a real `mlflow server` or PostgreSQL."""

import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import boto3
import psutil
import pytest
from mlflow import MlflowClient

from orchestrator.runners.unattended import keeping_output
from orchestrator.stopping import Stopped
from orchestrator.storage import s3_bucket
from orchestrator.storage.s3_bucket import Bucket
from orchestrator.tracking import outbox
from orchestrator.tracking.mlflow_store import TABLES, TRIALS, MlflowStore
from tests.helpers import python, report, start, sweep, sweep_alone, tiny, tiny_flags, wait_for
from tests.services import LOOPBACK, free_port, mlflow_server, postgresql, pretend_aws
from trainers.errors import StorageFault
from trainers.storage.disk import DISK
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import USERS, Storage

NAME = "my-trials"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, pretend_aws(tmp_path_factory.mktemp("s3"), patch):
        s3_bucket._client.cache_clear()
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket=NAME)
        yield client


@pytest.fixture(params=["folder", "bucket"])
def files(request, s3):
    return DISK if request.param == "folder" else Bucket(NAME, lease_seconds=3)


def test_a_folder_and_a_bucket_keep_files_alike(files, tmp_path):
    path, neighbour = tmp_path / "a trial" / "100% +é.pt", tmp_path / "a trial 2" / "other"
    assert (files.read(path), files.exists(path), files.within(path.parent)) == (None, False, [])
    for each, content in ((path, b"old"), (path, b"new"), (neighbour, b"")):
        files.write(each, content)
    assert (files.read(path), files.within(path.parent)) == (b"new", [path])
    for _ in range(2):
        files.delete(path)
    assert (files.exists(path), files.exists(neighbour)) == (False, True)


def test_a_trials_output_goes_on_after_an_attempt_that_failed(files, tmp_path):
    storage, trial = Storage(tmp_path, files), Evaluation(tiny(), "data").trial
    with pytest.raises(ZeroDivisionError), keeping_output(storage, trial):
        print("first", flush=True)
        raise ZeroDivisionError
    with keeping_output(storage, trial):
        print("second")
    lines = files.read(storage.output(trial)).decode().splitlines()
    assert (lines[0], *lines[-2:]) == ("first", "ZeroDivisionError", "second")


def test_a_lock_has_one_holder_even_past_the_length_of_a_lease(files, tmp_path):
    inside = threading.Lock()

    def hold(seconds):
        with files.lock(tmp_path / "lock"):
            assert inside.acquire(blocking=False)
            time.sleep(seconds)
            inside.release()

    with ThreadPoolExecutor() as pool:
        long = pool.submit(hold, 5)
        wait_for(lambda: inside.locked() or long.done())
        hold(0)
        long.result()


def test_a_dead_holders_lease_runs_out(s3):
    s3.put_object(Bucket=NAME, Key="locks/dead", Body=b"never renewed")
    with Bucket(NAME, lease_seconds=1).lock(Path("/locks/dead")):
        assert s3.get_object(Bucket=NAME, Key="locks/dead")["Body"].read() != b"never renewed"
    assert not Bucket(NAME).exists(Path("/locks/dead"))


def test_an_absent_bucket_is_refused_before_anything_is_written(s3, tmp_path):
    errors = sweep(tmp_path, "ablations", "--storage", "s3://not-made/trials", status=2).stderr
    assert "NoSuchBucket" in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_sweep_on_s3_outlasts_its_tracking_server_and_is_recorded_once(s3, tmp_path):
    def stored():
        listing = s3.list_objects_v2(Bucket=NAME, Prefix="sweeps/").get("Contents", ())
        files = [Path(each["Key"]) for each in listing]
        return sorted(each.name.partition("-")[0] for each in files if USERS not in each.parts)

    served, work, port = tmp_path / "server", tmp_path / "work", free_port()
    served.mkdir()
    work.mkdir()
    (work / "two.yaml").write_text("rows: {method: [protonet, incopon]}")
    flags = tiny_flags(train_episodes=200, val_every=25)
    command = ["two.yaml", "--storage", f"s3://{NAME}/sweeps", *flags]
    env = {"MLFLOW_TRACKING_URI": f"http://{LOOPBACK}:{port}"}

    with mlflow_server(served, port):
        driver = start(work, "-m", "orchestrator.sweep", *command, env=env)
        wait_for(lambda: "checkpoint.pt" in stored() or driver.poll() is not None)
    errors = driver.communicate()[1]
    assert (driver.returncode, "Traceback" in errors) == (1, False), errors
    assert "Training goes on" in errors
    assert "Stopped: MLflow failed" in errors
    kept = [name for name in stored() if name != "explanation"]
    assert kept == [*["evaluation"] * 2, *["model.pt"] * 3, *["training.json"] * 3]

    with mlflow_server(served, port):
        again = sweep_alone(work, *command, env=env)
        assert ("Starting Ray" in again.stderr, again.stdout.count("±")) == (False, 2)
        assert (
            python(work, "-m", "orchestrator.report", "two.yaml", *flags, env=env).stdout
            == again.stdout
        )
        store = MlflowStore(env["MLFLOW_TRACKING_URI"])
        runs = list(store.runs(TRIALS))
        assert [run.info.status for run in (*runs, *store.runs(TABLES))] == ["FINISHED"] * 4
        for run in runs:
            curve = store.client.get_metric_history(run.info.run_id, "val_accuracy")
            assert sorted(point.step for point in curve) == list(range(25, 201, 25))
    assert len(list(served.rglob("model.pt"))) == 3
    assert "data:image/webp" in (work / "results" / "two" / "report.html").read_text()
    assert {path.name for path in work.iterdir()} == {"two.yaml", "results"}


def test_a_body_that_breaks_off_is_fetched_again(s3, monkeypatch):
    bodies = iter([b"who", b"whole", b"w", b"wh"])

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\n" + next(bodies))

    with HTTPServer((LOOPBACK, 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = boto3.Session().client(
            "s3", endpoint_url=f"http://{LOOPBACK}:{server.server_port}"
        )
        monkeypatch.setattr(s3_bucket, "_client", lambda attempts: client)
        assert Bucket(NAME, attempts=2).read(Path("/file")) == b"whole"
        with pytest.raises(StorageFault):
            Bucket(NAME, attempts=2).read(Path("/file"))
        server.shutdown()


def test_a_store_that_hangs_holds_up_no_write_and_is_given_up(monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.create_server((LOOPBACK, 0)) as silent:
        store, done = MlflowStore(f"http://{LOOPBACK}:{silent.getsockname()[1]}"), []
        # As if it had answered when the sweep began.
        store.client = MlflowClient(store.uri)
        box = outbox.Outbox(store)
        box.post(lambda: store.experiment(TRIALS))
        box.post(lambda: done.append("the next"))
        with pytest.raises(Stopped, match="MLflow does not answer"):
            box.close()
        assert done == []


@pytest.mark.slow
def test_a_sweep_trains_to_its_end_while_its_tracking_server_hangs(tmp_path):
    (tmp_path / "three.yaml").write_text("rows: {seed: [0, 1, 2]}")
    command, port = ["three.yaml", *tiny_flags(train_episodes=300, val_every=25)], free_port()
    env = {"MLFLOW_TRACKING_URI": f"http://{LOOPBACK}:{port}"}
    with mlflow_server(tmp_path, port) as server:
        driver = start(tmp_path, "-m", "orchestrator.sweep", *command, env=env)
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint.pt")) or driver.poll() is not None)
        frozen = psutil.Process(server.pid).children(recursive=True)
        for process in frozen:
            process.suspend()
        errors = driver.communicate()[1]
        assert "Stopped: MLflow does not answer" in errors, errors
        assert len(list(tmp_path.glob("trials/*/evaluation-*"))) == 3
        for process in frozen:
            process.resume()
        again = sweep_alone(tmp_path, *command, env=env)
        assert ("Starting Ray" in again.stderr, again.stdout.count("±")) == (False, 3)


@pytest.mark.slow
def test_a_sweep_is_recorded_in_postgresql_and_read_back(tmp_path, shared_ray):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    command = ["one.yaml", *tiny_flags()]
    with postgresql() as address:
        env = {"MLFLOW_TRACKING_URI": address}
        first = sweep(tmp_path, *command, env=env)
        assert first.stdout.count("±") == 1
        assert report(tmp_path, *command, env=env).stdout == first.stdout
        assert "0 to train" in sweep(tmp_path, *command, "--dry-run", env=env).stdout
        assert len(list(tmp_path.glob("mlartifacts/*/artifacts/model.pt"))) == 1
        assert "made-up" not in first.stderr + (tmp_path / "results/one/report.html").read_text()

        wrong = {"MLFLOW_TRACKING_URI": address.replace("made-up", "mistaken")}
        errors = sweep(tmp_path, *command, status=2, env=wrong).stderr
        assert ("password authentication failed" in errors, "mistaken" in errors) == (True, False)
    assert "Cannot open the database" in sweep(tmp_path, *command, status=2, env=env).stderr


def test_a_database_whose_driver_is_missing_names_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for scheme, remedy in (("postgresql", "'.[postgres]'"), ("mysql+pymysql", "package pymysql")):
        env = {"MLFLOW_TRACKING_URI": f"{scheme}://{LOOPBACK}:{free_port()}/runs"}
        assert remedy in sweep(tmp_path, "ablations", status=2, env=env).stderr
