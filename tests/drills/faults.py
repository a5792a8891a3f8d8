"""`python -m tests.drills.faults FOLDER`: a sweep under seeded faults must end as if undisturbed.

Linux only. It ends no process that it did not start.
"""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import psutil
import yaml

from orchestrator.tracking.mlflow_store import TABLES
from tests.helpers import ROOT, TINY, runs_in, store_in, terminate_as_slurm_does, wait_for
from trainers.common.commands import run_command
from trainers.storage.tensor_files import from_bytes

STAGES = ("fewxat_agent", "comet", "fewxat", "incopon")
KINDS = ("worker", "driver", "worker", "damage", "node", "ctrl-c", "start-up", "sigterm")
VAL_EVERY = 10
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Fault:
    kind: str
    # It comes `delay` seconds after this stage has a checkpoint of this step.
    stage: str
    step: int
    delay: float


class Sweep:
    def __init__(self, folder, episodes):
        folder.mkdir(parents=True)
        options = TINY | {"train_episodes": episodes, "val_every": VAL_EVERY, "test_episodes": 200}
        content = {"options": options, "rows": {"method": ["fewxat", "incopon"]}}
        (folder / "drill.yaml").write_text(yaml.safe_dump(content))
        self.folder, self.episodes = folder, episodes
        # The highest step that each stage has had in a checkpoint.
        self.saved, self.read, self.trial_ids = Counter(), {}, {}

    def start(self):
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("FEWSHOT_", "RAY"))}
        environment |= {
            "PYTHONPATH": str(ROOT),
            "FEWSHOT_CACHE": str(self.folder.parent / "cache"),
            "MLFLOW_TRACKING_URI": store_in(self.folder).uri,
        }
        with (self.folder / "log").open("ab") as log:
            self.driver = psutil.Popen(
                [sys.executable, "-m", "orchestrator.sweep", "drill.yaml"],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # A shell has its background jobs ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def end(self, *statuses):
        status = self.driver.wait(timeout=600)
        assert not statuses or status in statuses, f"exit {status}; see {self.folder / 'log'}"
        _, left = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=20)
        assert not left, f"left behind: {[each.cmdline()[:3] for each in left]}"

    def look(self):
        """Whether there is a new checkpoint. No trial may have gone back past its last one."""
        news = False
        for path in sorted(self.folder.glob("trials/*/checkpoint*.pt")):
            with suppress(FileNotFoundError):
                changed = path.stat().st_mtime_ns
                if changed != self.read.get(path, (0,))[0] and (
                    content := from_bytes(path.read_bytes())
                ):
                    stage, step = content["method"], content["state"]["step"]
                    assert step >= self.saved[stage] - VAL_EVERY, f"{stage} went back to {step}"
                    self.saved[stage] = max(self.saved[stage], step)
                    self.trial_ids[stage] = path.parent.name
                    self.read[path], news = (changed, step), True
        return news

    def damage_a_checkpoint(self, rng):
        """One byte of a trial's newest."""
        self.look()
        path = max(self.folder.glob("trials/*/checkpoint*.pt"), key=lambda x: x.stat().st_mtime_ns)
        content = bytearray(path.read_bytes())
        while from_bytes(bytes(content)):
            content[rng.randrange(len(content))] ^= 0xFF
        path.write_bytes(content)

    def named(self, name):
        found = []
        for process in self.driver.children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if process.name().startswith(name) else []
        return found

    def worker_of(self, stage):
        """The one that holds its lock, or any if that stage has ended."""
        workers = wait_for(lambda: self.named("ray::Implicit"))
        for worker in workers:
            with suppress(psutil.Error):
                if self.trial_ids[stage] in (Path(each.path).name for each in worker.open_files()):
                    return worker
        return workers[0]

    def suffer(self, fault, rng):
        if (kind := fault.kind) == "worker":
            self.worker_of(fault.stage).kill()
            return
        if kind == "node":
            self.named("raylet")[0].kill()
            self.end(1)
        elif kind == "ctrl-c":
            os.killpg(self.driver.pid, signal.SIGINT)
            self.end(130)
        elif kind == "sigterm":
            terminate_as_slurm_does(self.driver.pid)
            self.end(130)
        else:
            self.driver.kill()
            self.end()
        if kind == "damage":
            self.damage_a_checkpoint(rng)
        if kind == "start-up":
            self.killed_while_starting(rng)
        self.start()

    def killed_while_starting(self, rng):
        self.start()
        time.sleep(rng.uniform(1, 8))
        self.driver.kill()
        self.end()

    def outcome(self):
        """Every curve, and every test episode's score."""
        files = sorted(self.folder.glob("trials/*/*.json"))
        records = {path.relative_to(self.folder): json.loads(path.read_text()) for path in files}
        return {name: each.get("history") or each["correct"] for name, each in records.items()}


def plan_faults(count, episodes, rng):
    """Spread over the four stages, and early enough that none outlasts the sweep."""
    kinds = [kind for kind, _ in zip(cycle(KINDS), range(count))]
    rng.shuffle(kinds)
    return [
        Fault(kind, stage, rng.randint(1, episodes // 2), rng.uniform(0, 0.3))
        for kind, stage in zip(kinds, cycle(STAGES))
    ]


def run_with_faults(sweep, faults, rng):
    def due():
        assert sweep.driver.poll() is None, f"it ended before its faults; see {sweep.folder}/log"
        return sweep.look() and [each for each in faults if sweep.saved[each.stage] >= each.step]

    sweep.killed_while_starting(rng)
    sweep.start()
    while faults:
        fault = wait_for(due, seconds=600)[0]
        faults.remove(fault)
        time.sleep(fault.delay)
        print(f"{fault.kind:9} with checkpoints at {dict(sweep.saved)}", flush=True)
        sweep.suffer(fault, rng)
        sweep.look()
    wait_for(lambda: not sweep.look() and sweep.driver.poll() is not None, seconds=1200)
    sweep.end(0)


def check_the_record(sweep):
    store, runs = store_in(sweep.folder), runs_in(sweep.folder)
    assert sorted(run.data.params["method"] for run in runs) == sorted(STAGES)
    assert [run.info.status for run in (*runs, *store.runs(TABLES))] == ["FINISHED"] * 5
    for run in runs:
        assert run.data.tags["resumed"] == "true", f"no fault met {run.info.run_name}"
        curve = store.client.get_metric_history(run.info.run_id, "val_accuracy")
        steps = range(VAL_EVERY, sweep.episodes + 1, VAL_EVERY)
        assert sorted(point.step for point in curve) == list(steps)
    kept = {path.name.partition("-")[0] for path in sweep.folder.glob("trials/*/*.*")}
    # Only a trial that printed has one, such as that which met the damaged checkpoint.
    kept -= {"output.log"}
    assert kept == {"model.pt", "training.json", "evaluation", "explanation"}, kept


def main(folder: Path, faults: int = 20, seed: int = 0, episodes: int = 600):
    """FOLDER must be new."""
    # Orphans then become this process's children, so none can be overlooked.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    rng = random.Random(seed)
    calm, troubled = (Sweep(folder.absolute() / name, episodes) for name in ("calm", "troubled"))
    try:
        calm.start()
        calm.end(0)
        run_with_faults(troubled, plan_faults(faults, episodes, rng), rng)
    finally:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert len(calm.outcome()) == len(STAGES) + 2
    assert troubled.outcome() == calm.outcome()
    check_the_record(troubled)
    found = [
        {key: each.accuracy for key, each in store_in(sweep.folder).evaluations().items()}
        for sweep in (calm, troubled)
    ]
    assert found[0] == found[1]
    print(f"After {faults} faults, every curve and score equals the undisturbed run's: {found[1]}")


if __name__ == "__main__":
    run_command(main)
