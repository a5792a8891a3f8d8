"""`python -m benchmarks.fitting.growth DIR`: how the time of `fit` grows, beyond its encoding.

DIR holds class folders of 10,000 photos or more, such as CIFAR-100. Their labels here are made up.
So that it ends in minutes, a stand-in gives features of the default encoder's shape, by a fixed
projection of the pixels. The real encoder is timed on one batch. All times are CPU seconds.
"""

import os
import resource
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers import Predictor, fit_photos
from trainers.common.commands import run_command
from trainers.data.photos.labelled_folder import read_folder
from trainers.methods.frozen import regions
from trainers.methods.whole_photo.learner import WholePhoto

# Photos and classes. The first pays for the imports, which would hide the growth.
SIZES = ((20, 2), (200, 100), (1000, 10), (2000, 1000), (10_000, 10))
BATCH, FEATURES, COARSE_SIDE = 16, 384, 14
PROJECTION = torch.randn(
    3 * COARSE_SIDE**2, 3 * FEATURES, generator=torch.Generator().manual_seed(0)
)


def _stand_in(learner: WholePhoto, images: Tensor) -> Tensor:
    coarse = F.adaptive_avg_pool2d(images, COARSE_SIDE).flatten(1)
    return regions((coarse @ PROJECTION).unflatten(1, (3, FEATURES)))


@torch.no_grad()
def _encoding_seconds(predictor: Predictor) -> float:
    """Of one photo."""
    learner = predictor.learner
    assert isinstance(learner, WholePhoto)
    images = torch.randn(BATCH, 3, *[learner.config.image_size] * 2)
    learner.encode(images[:1])
    started = time.process_time()
    learner.encode(images)
    return (time.process_time() - started) / BATCH


def growth(root: Path) -> None:
    photos = read_folder(root).photos
    for count, classes in SIZES:
        with tempfile.TemporaryDirectory() as name:
            os.environ["FEWSHOT_CACHE"], model = f"{name}/cache", Path(name, "model.pt")
            for number, path in enumerate(photos[:: len(photos) // count][:count]):
                folder = Path(name, "photos", str(number * classes // count))
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / f"{number}{path.suffix}")
            started = time.process_time()
            with mock.patch.object(WholePhoto, "encode", _stand_in):
                fit_photos(Path(name, "photos"), model, device="cpu")
            fitted, predictor = time.process_time(), Predictor(model, device="cpu")
            loading, peak = time.process_time() - fitted, resource.getrusage(resource.RUSAGE_SELF)
            print(
                f"{count:,} photos of {classes:,} classes: {fitted - started:.1f} s beyond "
                f"encoding, which would take {count * _encoding_seconds(predictor):.0f} s; loads "
                f"in {loading:.1f} s; {peak.ru_maxrss / 1024:,.0f} MB at the peak so far",
                flush=True,
            )


if __name__ == "__main__":
    run_command(growth)
