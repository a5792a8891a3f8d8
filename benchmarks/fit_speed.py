"""`python -m benchmarks.fit_speed DIR`: the time and memory of `fit`, beside a bare timm loop."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trainers.common.commands import run_command
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.data.photos.labelled_folder import read_folder

ROUNDS = 5
BARE_LOOP = f"""
import sys, pathlib, timm, torch
from PIL import Image
model = timm.create_model("{DEFAULT_ENCODER}", pretrained=True, num_classes=0, img_size=224).eval()
settings = timm.data.resolve_model_data_config(model) | {{"input_size": 224}}
transform = timm.data.create_transform(**settings)
files = sorted(pathlib.Path(sys.argv[1]).glob("*/*"))
with torch.inference_mode():
    for start in range(0, len(files), 16):
        batch = [transform(Image.open(x).convert("RGB")) for x in files[start : start + 16]]
        model(torch.stack(batch))
"""


def _copy(classes: dict[str, list[Path]], folder: Path, count: int) -> Path:
    in_turn = itertools.zip_longest(*([(c, x) for x in files] for c, files in classes.items()))
    for label, path in itertools.islice(filter(None, itertools.chain(*in_turn)), count):
        (folder / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / label)
    return folder


def _measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, env=os.environ | {"FEWSHOT_CACHE": cache}, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert not status, command
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def fit_speed(roots: list[Path]) -> None:
    """The folders together need 1,000 photos."""
    classes = {name: x for root in roots for name, x in read_folder(root).classes.items()}
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (_copy(classes, Path(scratch, str(n)), n) for n in (100, 1000))

        def fit(folder: Path, *flags: str) -> tuple[float, float]:
            Path(scratch, "model.pt").unlink(missing_ok=True)
            return _measure(
                "-m", "trainers.fit", folder, "--out", Path(scratch, "model.pt"), *flags
            )

        rounds = [(_measure("-c", BARE_LOOP, few), fit(few)) for _ in range(ROUNDS)]
        for name, runs in zip(("bare loop", "fit"), zip(*rounds, strict=True), strict=True):
            seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
            print(f"{name}, 100 photos: {seconds:.1f} s, {megabytes:.0f} MB")
        print("ratios:", *sorted(round(ours[0] / bare[0], 2) for bare, ours in rounds))
        print(
            "fit --explain patches, 100 photos: {:.1f} s, {:.0f} MB".format(
                *fit(few, "--explain=patches")
            )
        )
        print("fit, 1,000 photos: {:.1f} s, {:.0f} MB".format(*fit(many)))


if __name__ == "__main__":
    run_command(fit_speed)
