"""Sweeps as the jobs of a real Slurm, and on the kind of shared node that Slurm hands out."""

import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

from orchestrator.compute.allotment import Request
from orchestrator.compute.slurm import Queued, job_options
from orchestrator.runners import slurm_runner
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.slurm_job import News
from tests.helpers import python, runs_in, start, store_in, sweep, tiny, tiny_flags, wait_for
from tests.services import slurm as real_slurm
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def slurm():
    with pytest.MonkeyPatch.context() as patch, real_slurm(patch):
        yield


def jobs(state="all"):
    listing = ["squeue", "--noheader", "--format=%i", f"--states={state}"]
    return subprocess.check_output(listing, text=True).split()


def in_the_queue():
    return jobs("pending,running")


def start_at_once(job):
    """A requeued job would otherwise wait two minutes."""
    wait_for(lambda: job in jobs("pending"))
    subprocess.run(["scontrol", "update", f"job={job}", "starttime=now"], check=True)


@pytest.mark.slow
def test_jobs_fill_the_same_table_as_ray_does(slurm, shared_ray, tmp_path):
    rows = "rows: [{options: {method: protonet}}, {label: wild, options: {lr: 1e30}}]"
    said = {}
    for name, flags in {"ray": [], "it's 100% slurm": ["--slurm=comment=$(a); 'b'"]}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "two.yaml").write_text(rows)
        said[name] = sweep(folder, "two.yaml", *tiny_flags(), *flags, status=1)
        assert sorted(run.info.status for run in runs_in(folder)) == ["FAILED", "FINISHED"]
    on_ray, on_slurm = said.values()
    assert (on_slurm.stdout, on_slurm.stdout.count("±")) == (on_ray.stdout, 1)
    assert re.search("Failed: .*lower lr", on_slurm.stderr)
    assert "Ray" not in on_slurm.stderr


def test_one_flag_runs_a_sweep_as_a_job(slurm, tmp_path):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    said = sweep(tmp_path, "one.yaml", *tiny_flags(), "--slurm=partition=short")
    assert (said.stdout.count("±"), len(list(tmp_path.glob("slurm-logs/*.out")))) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--slurm=partition=absent"], "(?i)invalid partition"),
        (["--slurm=time=1", "--cpus-per-trial=64"], "Slurm would not take"),
        (["--slurm=time=1", "--gpus-per-trial=0.5"], "whole GPUs"),
        (["--slurm=time=1", "--set=device=cuda"], "(?i)Slurm would not take.*gres"),
        (["--slurm=time=1", "--estimate"], "need Ray"),
        (["--slurm=time=1", "--address=auto"], "no Ray cluster"),
        (["--slurm=out=log"], "cannot take 'out'"),
        (["--slurm=comment=a\nb"], "one line"),
    ],
)
def test_what_slurm_could_not_run_is_refused_before_any_job(slurm, tmp_path, flags, said):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    assert re.search(said, sweep(tmp_path, "one.yaml", *flags, status=2).stderr)
    assert (in_the_queue(), (tmp_path / "slurm-logs").exists()) == ([], False)


@pytest.mark.slow
def test_a_refused_job_is_offered_again_and_a_cancelled_one_goes_on(slurm, tmp_path, monkeypatch):
    def cancel_it():
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint.pt")))
        subprocess.run(["scancel", *in_the_queue()], check=True)

    # The real sbatch, behind a script that refuses the first job, as a site's limit would.
    refusing = tmp_path / "bin" / "sbatch"
    refusing.parent.mkdir()
    once = f'[ "$1" != --test-only ] && mkdir "{tmp_path}/refused" 2>/dev/null && exit 1'
    refusing.write_text(f'#!/bin/sh\n{once}\nexec {shutil.which("sbatch")} "$@"')
    refusing.chmod(0o755)
    monkeypatch.setattr("orchestrator.runners.slurm_runner.SETTLING_SECONDS", 0)
    env = {"PATH": f"{refusing.parent}:{os.environ['PATH']}", "SBATCH_PARTITION": "absent"}
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    flags = [*tiny_flags(train_episodes=1000, val_every=50), "--slurm=partition=short"]
    with ThreadPoolExecutor() as pool:
        pool.submit(cancel_it)
        assert sweep(tmp_path, "one.yaml", *flags, env=env).stdout.count("±") == 1
    assert (tmp_path / "refused").exists()
    assert [run.data.tags["resumed"] for run in runs_in(tmp_path)] == ["true"]


def in_front_of(command, folder, line):
    """The environment in which a line of shell runs before the real command."""
    (script := folder / "bin" / command).parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\n{line}\nexec {shutil.which(command)} "$@"')
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}"}


@pytest.mark.parametrize("given", [{}, {"wckey": "lab"}], ids=["no wckey", "a wckey"])
def test_a_job_with_a_whole_node_is_one_task_as_in_its_dry_run(slurm, tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", in_front_of("sbatch", tmp_path, 'echo "$@" >>asked')["PATH"])
    options = job_options(given, Request(1, 0, frozenset()))
    # Past its deadline, so each task that starts only says so.
    job = Job([Evaluation(tiny(timed="yes"), "data")], tmp_path, Storage(tmp_path), 1, deadline=0)
    watched = slurm_runner._watch(job)
    assert slurm_runner._Submitter(options, print).submit(watched, alone=True)
    wait_for(lambda: not jobs("pending,running,completing"))
    assert [each.paused for each in watched.news.fresh()] == [True]
    dry_run = (tmp_path / "asked").read_text().splitlines()[0]
    for text in (dry_run, watched.submitted.paths.submission_file.read_text()):
        assert "--ntasks=1" in text
        assert re.findall(r"--wckey=(\w+)", text) == list(given.values())


def test_a_held_job_ends_the_wait_and_is_found_again_in_a_full_queue(slurm, tmp_path):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    command = ["one.yaml", *tiny_flags(), "--slurm=time=30", "--wait-minutes=0"]
    env = in_front_of("sbatch", tmp_path, 'set -- --hold "$@"')
    with pytest.MonkeyPatch.context() as patch:
        # As if the command had been killed.
        patch.setattr("orchestrator.compute.slurm.cancel", list)
        said = sweep(tmp_path, *command, env=env, status=1).stderr
    assert re.search(r"Stopped: .*--wait-minutes.* JobHeldUser", said)

    in_front_of("sbatch", tmp_path, "echo sbatch: error: QOSMaxSubmitJobPerUserLimit >&2; exit 1")
    assert "1 of them already in its queue" in sweep(tmp_path, *command, env=env, status=1).stderr
    assert in_the_queue() == []
    said = sweep(tmp_path, *command, env=env, status=1).stderr
    assert re.search(r"Stopped: .*--wait-minutes.*QOSMaxSubmitJobPerUserLimit", said)


def test_only_reasons_that_will_not_pass_count_against_the_wait():
    stuck = [
        *("QOSMaxWallDurationPerJobLimit", "AssocMaxGRESPerJob", "QOSMinGRES", "JobHeldAdmin"),
        *("launch failed requeued held", "PartitionTimeLimit", "DependencyNeverSatisfied"),
        *("AssocGrpBillingMinutes", "ReqNodeNotAvail, UnavailableNodes:gpu1"),
    ]
    passing = [
        *("Priority", "Resources", "None", "BeginTime", "Dependency", "QOSMaxJobsPerUserLimit"),
        *("QOSMaxGRESPerUser", "AssocGrpCPURunMinutesLimit", "QOSGrpCpuLimit"),
        "ReqNodeNotAvail, Reserved for maintenance",
        "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority",
    ]
    assert [x for x in stuck + passing if Queued("1", "PENDING", x).is_stuck] == stuck


@pytest.mark.slow
def test_a_job_that_cannot_requeue_itself_is_submitted_again(slurm, tmp_path, monkeypatch):
    def warn_it():
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint.pt")), seconds=900)
        subprocess.run(["scancel", "--signal=USR2", *in_the_queue()], check=True)

    monkeypatch.setattr("orchestrator.runners.slurm_runner.SETTLING_SECONDS", 0)
    env = in_front_of("scontrol", tmp_path, '[ "$1" = requeue ] && exit 1')
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    flags = [*tiny_flags(train_episodes=400, val_every=20), "--slurm=time=30"]
    with ThreadPoolExecutor() as pool:
        pool.submit(warn_it)
        assert sweep(tmp_path, "one.yaml", *flags, env=env).stdout.count("±") == 1
    first, _ = sorted(tmp_path.glob("slurm-logs/*.out"), key=lambda log: log.stat().st_mtime)
    assert "could not be requeued" in first.read_text()
    assert [run.data.tags["resumed"] for run in runs_in(tmp_path)] == ["true"]


@pytest.mark.parametrize("place", ["storage", "cache"])
def test_a_file_system_without_flock_is_refused_at_the_start(slurm, tmp_path, monkeypatch, place):
    import fcntl

    def flock(file, how, real=fcntl.flock):
        number = file if isinstance(file, int) else file.fileno()
        if Path(f"/proc/self/fd/{number}").readlink().is_relative_to(tmp_path / place):
            raise OSError(errno.ENOSYS, "Function not implemented")
        real(file, how)

    (tmp_path / place).mkdir()
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    monkeypatch.setattr(fcntl, "flock", flock)
    env = {"FEWSHOT_CACHE": str(tmp_path / place)} if place == "cache" else {}
    command = ["one.yaml", *tiny_flags(), "--slurm=time=1", "--storage=storage"]
    assert f"{place} has no file locks" in sweep(tmp_path, *command, env=env, status=2).stderr
    assert (in_the_queue(), list((tmp_path / place).iterdir())) == ([], [])


def test_news_survives_a_line_that_a_kill_cut_short(tmp_path):
    news, first, second = News(tmp_path / "news"), Event("a", {"step": 1}), Event("b", error="x\ny")
    assert news.fresh() == []
    news.send(first)
    with news.file.open("a") as stream:
        stream.write('{"trial_id": "cut')
    assert news.fresh() == [first]
    news.send(second)
    assert (news.fresh(), news.fresh()) == ([second], [])


@pytest.mark.slow
def test_a_job_outlives_its_driver_a_requeue_and_its_time_limit(slurm, shared_ray, tmp_path):
    def command(folder):
        folder.mkdir(exist_ok=True)
        (folder / "long.yaml").write_text("options: {method: protonet}")
        return ["long.yaml", *tiny_flags(train_episodes=1000, val_every=100)]

    flags = [*command(tmp_path), "--slurm=time=30"]
    with start(tmp_path, "-m", "orchestrator.sweep", *flags) as driver:
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint.pt")) or driver.poll() is not None)
        driver.kill()
    (job,), (log,) = in_the_queue(), tmp_path.glob("slurm-logs/*.out")
    subprocess.run(["scontrol", "requeue", job], check=True)
    # With its trial's lock held, the job cannot finish before Slurm next looks at the clock.
    with FileLock(next(tmp_path.glob("trials/locks/*"))):
        start_at_once(job)
        wait_for(lambda: log.read_text().count("Loading pickle") == 2)
        subprocess.run(["scontrol", "update", f"job={job}", "timelimit=1"], check=True)
        wait_for(lambda: "Requeued job" in log.read_text().rpartition("Loading pickle")[2])
    subprocess.run(["scontrol", "update", f"job={job}", "timelimit=30"], check=True)
    start_at_once(job)

    again = sweep(tmp_path, *flags)
    assert "1 of them already in its queue" in again.stderr
    assert len(list(tmp_path.glob("slurm-logs/*.out"))) == 1
    undisturbed = sweep(tmp_path / "ray", *command(tmp_path / "ray"))
    assert again.stdout == undisturbed.stdout
    (run,) = runs_in(tmp_path)
    assert (run.info.status, run.data.tags["resumed"]) == ("FINISHED", "true")
    curve = store_in(tmp_path).client.get_metric_history(run.info.run_id, "val_accuracy")
    assert sorted(point.step for point in curve) == list(range(100, 1001, 100))


@pytest.mark.slow
@pytest.mark.parametrize("by", ["SIGTERM", "--max-hours"])
def test_a_sweep_that_is_stopped_leaves_no_job(slurm, tmp_path, by):
    (tmp_path / "long.yaml").write_text("rows: {seed: [0, 1, 2]}")
    flags = [*tiny_flags(train_episodes=10**6, val_every=50), "--slurm=time=30"]
    flags += ["--max-hours=0.01"] * (by == "--max-hours")
    with start(tmp_path, "-m", "orchestrator.sweep", "long.yaml", *flags) as driver:
        wait_for(lambda: any(tmp_path.glob("trials/*/checkpoint.pt")) or driver.poll() is not None)
        if by == "SIGTERM":
            driver.terminate()
        errors = driver.communicate()[1]
    assert (driver.returncode, in_the_queue()) == (130, []), errors
    assert "RUNNING" not in {run.info.status for run in runs_in(tmp_path)}
    assert any(tmp_path.glob("trials/*/checkpoint.pt"))


ON_A_SHARED_NODE = """
import os, subprocess, sys
import orchestrator
from orchestrator.compute.launch import Launch
from trainers.contract import TINY

plan = orchestrator.plan_sweep("one.yaml", overrides=TINY)
print(len(orchestrator.run_sweep(plan).evaluations))
with Launch(None, 1, None).ray({}, []):
    import ray
    joins = f"import ray; ray.init({ray.get_runtime_context().gcs_address!r})"
    stranger = os.environ | {"RAY_AUTH_TOKEN": "0" * 64}
    print(subprocess.run([sys.executable, "-c", joins], env=stranger, capture_output=True).stderr)
"""


@pytest.mark.slow
@pytest.mark.parametrize("temporary", ["t" * 70, "short"])
def test_a_sweep_runs_with_a_read_only_home_and_a_temporary_folder_not_its_own(tmp_path, temporary):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root is refused nothing")
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    with tempfile.TemporaryDirectory() as short:
        folder = Path(short) if temporary == "short" else tmp_path / temporary
        (folder / "ray").mkdir(mode=0o500, parents=True)
        (tmp_path / "home").mkdir(mode=0o500)
        env = {"HOME": str(tmp_path / "home"), "TMPDIR": str(folder), "FEWSHOT_CACHE": ""}
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
        command = [*as_a_user, sys.executable, "-c", ON_A_SHARED_NODE]
        said = python(tmp_path, "-c", f"import os; os.execvp({command[0]!r}, {command})", env=env)
    assert said.stdout.startswith("1\n")
    assert "AuthenticationError" in said.stdout
    assert not any((tmp_path / "home").iterdir())
