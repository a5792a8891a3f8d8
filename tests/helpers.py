"""Small synthetic data sets in the benchmarks' layouts, and the commands as users run them."""

import csv
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from orchestrator.store import TRIALS, Store
from trainers.contract import CPU, TINY
from trainers.contract import tiny as tiny
from trainers.data.synthetic import IMAGES_A_CLASS, Synthetic
from trainers.identity import Evaluation
from trainers.methods import shipped_methods
from trainers.storage import Storage
from trainers.trial import Trainer

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"
TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
VARIANTS = {name: {"method": name} for name in shipped_methods()} | {
    "comet-shared": {"method": "comet", "concept_backbone": "shared"},
    "comet-distinct": {"method": "comet", "concept_backbone": "distinct"},
    "joint-locator": {"method": "incopon", "locator": "joint"},
    "map-agent": {"method": "fewxat_agent", "agent": "map"},
    "literal-agent": {"method": "fewxat_agent", "agent": "paper", "num_steps": 3},
    "literal-reward": {"method": "fewxat_agent", "reward": "paper", "num_steps": 3},
    "twelve-views": {"method": "fewxat_agent", "contrastive_views": 12},
    "first-order": {"method": "maml", "order": "first"},
    "small-context": {"method": "matchingnet", "context_size": 8},
}


def evaluate(config, catalog, folder, device=CPU):
    """Trains and tests. Returns the evaluation's record and the last stage's."""
    trainer, evaluation = (
        Trainer(catalog, Storage(folder), device),
        Evaluation(config, catalog.fingerprint),
    )
    return trainer.evaluate(evaluation), trainer.train(evaluation.trial)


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
    return Store(f"sqlite:///{folder / 'mlflow.db'}")


def runs_in(folder):
    return list(store_in(folder).runs(TRIALS))


def compile_latex(folder, body):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "t.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "Float too large" not in result.stdout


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
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", **(env or {})},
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


def sweep(folder, *arguments, **expected):
    return python(folder, "-m", "orchestrator.sweep", *arguments, **expected)


def report(folder, *arguments, **expected):
    return python(folder, "-m", "orchestrator.report", *arguments, **expected)


def train(folder, *arguments, **expected):
    return python(folder, "-m", "trainers.train", *arguments, **expected)


def predict(folder, *arguments, **expected):
    return python(folder, "-m", "trainers.predict", *arguments, **expected)
