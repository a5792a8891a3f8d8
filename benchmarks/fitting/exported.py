"""`python -m benchmarks.fitting.exported DIR PYTHON`: the ONNX file's answers and speed.

It fits five photos of each class, and asks about every photo. PYTHON needs only onnxruntime, numpy
and pillow. Times are CPU seconds on one thread, and leave out the start.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from trainers import Predictor, export_model, fit_photos
from trainers.common.commands import run_command
from trainers.scoring.new_photos import labelled_photos

SHOTS, TIMED = 5, 64
BARE = """
import json, sys, time, numpy, onnxruntime
from PIL import Image, ImageOps
(options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
model, started = onnxruntime.InferenceSession(sys.argv[1], options), time.process_time()
labels = json.loads(model.get_modelmeta().custom_metadata_map["labels"])
photos = (ImageOps.exif_transpose(Image.open(x)).convert("RGB") for x in json.load(sys.stdin))
found = [labels[model.run(["label"], {"images": numpy.asarray(x)[None]})[0][0]] for x in photos]
print(json.dumps([found, (time.process_time() - started) / len(found)]))
"""


def exported(root: Path, python: Path) -> None:
    torch.set_num_threads(1)
    folder = labelled_photos(root)
    with tempfile.TemporaryDirectory() as name:
        for label, files in folder.classes.items():
            (examples := Path(name, "examples", label)).mkdir(parents=True)
            for path in files[:SHOTS]:
                shutil.copy(path, examples)
        model = fit_photos(examples.parent, Path(name, "model.pt"), device="cpu").model
        predictor, file = Predictor(model, device="cpu"), export_model(model)
        ours = [each.label for each in predictor.predict(folder.photos)]
        sent = json.dumps(list(map(str, folder.photos)))
        said = subprocess.check_output([python, "-I", "-c", BARE, file], input=sent, text=True)
        os.environ["FEWSHOT_CACHE"], started = f"{name}/empty", time.process_time()
        predictor.predict(folder.photos[:TIMED])
        seconds, (theirs, their_seconds) = time.process_time() - started, json.loads(said)
        print(
            f"{sum(map(str.__eq__, ours, theirs))} of {len(ours)} labels agree. A photo takes "
            f"{their_seconds:.3f} s, and {seconds / TIMED:.3f} s in predict. The file has "
            f"{file.stat().st_size / 1e6:.0f} MB."
        )


if __name__ == "__main__":
    run_command(exported)
