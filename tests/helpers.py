"""Small synthetic data sets in the benchmarks' layouts, and the commands as users run them."""

import csv
import io
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from orchestrator.__main__ import main
from orchestrator.tracking.mlflow_store import TRIALS, MlflowStore
from trainers import plugins
from trainers.common import registry
from trainers.contract import CPU, TINY
from trainers.contract import tiny as tiny
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS, Synthetic
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"
TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


def interrupted(config, catalog, folder, method):
    """Stops the stage that `method` names just after its checkpoint at step 2."""

    def stop(trial, point):
        if trial.config.method == method and point["step"] == 3:
            raise KeyboardInterrupt

    evaluation = Evaluation(config, catalog.fingerprint)
    with pytest.raises(KeyboardInterrupt):
        Trainer(catalog, Storage(folder), CPU, stop).evaluate(evaluation)
    (checkpoint,) = folder.rglob("checkpoint.pt")
    return checkpoint


def write_cub(data, numbers=range(1, 9), images=6, parts=True):
    """`images` is one count, or a count for each class number."""
    root, source = data / "CUB_200_2011", Synthetic("synthetic")
    files = {"classes.txt": [], "images.txt": [], "image_class_labels.txt": []}
    locations = []
    for position, number in enumerate(numbers):
        name = f"{number:03}.Creature"
        (root / "images" / name).mkdir(parents=True)
        files["classes.txt"].append(f"{number} {name}")
        for index in range(images[number] if isinstance(images, dict) else images):
            image, points = source.read(position * IMAGES_A_CLASS + index)
            image.save(root / "images" / name / f"{index}.jpg")
            image_id = len(files["images.txt"]) + 1
            files["images.txt"].append(f"{image_id} {name}/{index}.jpg")
            files["image_class_labels.txt"].append(f"{image_id} {number}")
            for part, (x, y) in enumerate(points, start=1):
                where = "0.0 0.0 0" if np.isnan(x) else f"{x:.1f} {y:.1f} 1"
                locations.append(f"{image_id} {part} {where}")
    if parts:
        (root / "parts").mkdir()
        files["parts/parts.txt"] = [f"{n} {name}" for n, name in enumerate(source.part_names, 1)]
        files["parts/part_locs.txt"] = locations
    for name, lines in files.items():
        (root / name).write_text("".join(f"{line}\n" for line in lines))
    return root


def write_own(root, names=tuple(f"kind {n}" for n in range(8)), images=6, marked_every=1):
    """A user's folder of class folders, with parts.csv unless `marked_every` is 0."""
    source, rows = Synthetic("synthetic"), [("image", "part", "x", "y")]
    for position, name in enumerate(names):
        (root / name).mkdir(parents=True)
        for index in range(images):
            image, points = source.read(position * IMAGES_A_CLASS + index)
            # Not square, so that x and y cannot be mixed up unnoticed.
            image.resize((192, 128)).save(root / name / f"{index}.png", compress_level=1)
            if marked_every and index % marked_every == 0:
                for part, (x, y) in zip(source.part_names, points, strict=True):
                    at = ("", "") if np.isnan(x) else (f"{1.5 * x:.1f}", f"{y:.1f}")
                    rows.append((f"{name}/{index}.png", part, *at))
    if marked_every:
        with (root / "parts.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows(rows)
    return root


def write_mini_imagenet(data, images=6):
    root, source = data / "mini-imagenet", Synthetic("synthetic")
    (root / "images").mkdir(parents=True)
    for split, listing in enumerate(["train.csv", "val.csv", "test.csv"]):
        lines = ["filename,label"]
        for label in (2 * split, 2 * split + 1):
            for index in range(images):
                source.read(label * IMAGES_A_CLASS + index)[0].save(
                    root / f"images/n{label}_{index}.jpg"
                )
                lines.append(f"n{label}_{index}.jpg,n{label}")
        (root / listing).write_text("\n".join(lines))
    return root


def tiny_flags(*without, **changes):
    return [f"--set={k}={v}" for k, v in (TINY | changes).items() if k not in without]


def store_in(folder):
    return MlflowStore(f"sqlite:///{folder / 'mlflow.db'}")


def runs_in(folder):
    return list(store_in(folder).runs(TRIALS))


def wait_for(find, seconds=300):
    """Returns what `find` does, once that is something."""
    gives_up = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < gives_up, f"waited {seconds} s for {find}"
        time.sleep(0.05)
    return found


def terminate_as_slurm_does(pid):
    """SIGTERM to it and to all that it started."""
    root = psutil.Process(pid)
    for process in (*root.children(recursive=True), root):
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def start(folder, *arguments, env=None, **options):
    # Without what the tests' own Ray has set, so that the command has to see to it itself.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "TUNE_"))}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**inherited, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def python(folder, *arguments, status=0, env=None):
    with start(folder, *arguments, env=env) as process:
        try:
            out, err = process.communicate(timeout=900)
        finally:
            process.kill()
    assert process.returncode == status, out + err
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(arguments, status, out, err)


@contextmanager
def no_plugins():
    """As a new process has, and with none left behind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plugins, "_installed", {})
        patch.setattr(sys, "path", list(sys.path))
        try:
            yield
        finally:
            registry.METHODS.clear()
            registry.BACKBONES.clear()


def fewshot(folder, *arguments, status=0, env=None):
    """The command in this process, which spares each call the imports of torch, Ray and MLflow."""
    env, out, err = env or {}, io.BytesIO(), io.StringIO()
    stdout = io.TextIOWrapper(out, env.get("PYTHONIOENCODING", "utf-8"), write_through=True)
    with pytest.MonkeyPatch.context() as patch, no_plugins():
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["fewshot", *map(str, arguments)])
        for name, value in env.items():
            patch.setenv(name, value)
        with redirect_stdout(stdout), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main()
    said = subprocess.CompletedProcess(arguments, status, out.getvalue().decode(), err.getvalue())
    assert (ended.value.code or 0) == status, said.stdout + said.stderr
    return said


def sweep(folder, *arguments, **expected):
    """With the `shared_ray` fixture, it runs its trials on that."""
    return fewshot(folder, "sweep", *arguments, **expected)


def sweep_alone(folder, *arguments, **expected):
    """In a process of its own, which starts or joins a Ray by itself."""
    return python(folder, "-m", "orchestrator.sweep", *arguments, **expected)


def report(folder, *arguments, **expected):
    return fewshot(folder, "report", *arguments, **expected)


def train(folder, *arguments, **expected):
    return fewshot(folder, "train", *arguments, **expected)


def predict(folder, *arguments, **expected):
    return fewshot(folder, "predict", *arguments, **expected)


def used_ray(said):
    return bool(re.search(r"^(Starting|Joining|Using the) Ray", said.stderr, re.M))
