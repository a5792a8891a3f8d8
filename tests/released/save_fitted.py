"""Saves a tiny fitted model with its answers. Run it with a release first on PYTHONPATH:

PYTHONPATH=RELEASE python tests/released/save_fitted.py tests/released/fitted-COMMIT.tar.xz
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path


def answers(folder):
    from trainers import Predictor

    found = Predictor(folder / "model.pt", device="cpu").predict(folder / "new", unknown=0.2)
    return [each[1:] for each in found]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=name, FEWSHOT_CACHE=f"{name}/cache")
        from save_models import ENCODER, publish_encoder

        from tests.encoders import COLOURS, write_blotches
        from trainers import fit_photos

        publish_encoder(scratch := Path(name))
        photos, kept = (
            write_blotches(scratch / "photos", dict.fromkeys(COLOURS, 7)),
            scratch / "kept",
        )
        write_blotches(kept / "new", dict.fromkeys(COLOURS, 2), seed=1)
        small = {"image_size": 64}
        fit_photos(photos, kept / "model.pt", encoder=ENCODER, overrides=small).page.unlink()
        (kept / "answers.json").write_text(json.dumps(answers(kept)))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(kept, ".")
