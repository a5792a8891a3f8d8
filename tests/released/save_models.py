"""Saves a tiny model of every method, with its answers. Run it with a release on PYTHONPATH:

PYTHONPATH=RELEASE python tests/released/save_models.py tests/released/models-COMMIT.tar.xz
"""

import json
import lzma
import os
import sys
import tarfile
import tempfile
from pathlib import Path

ENCODER = "test_vit.r160_in1k"
SIZE = {"width": 4, "image_size": 32, "train_episodes": 20, "val_every": 20, "lr": 0.01}
VARIANTS = {
    "comet-shared": {"method": "comet", "concept_backbone": "shared"},
    "map-agent": {"method": "fewxat", "agent": "map"},
    "dense-agent": {"method": "fewxat", "agent": "dense"},
    "adapter": {"method": "protonet", "backbone": f"timm:{ENCODER}", "adapter_width": 4},
}
PERIOD = 1009


def publish_encoder(hub):
    """Its weights repeat, so that they take almost no room in the archive."""
    import timm
    import torch
    from safetensors.torch import save_file

    weights = timm.create_model(ENCODER).state_dict()
    pattern = 0.1 * torch.randn(PERIOD, generator=torch.Generator().manual_seed(0))
    for each in (x for x in weights.values() if x.dim() > 1):
        each.copy_(pattern[torch.arange(each.numel()) % PERIOD].view_as(each))
    repository = hub / f"models--timm--{ENCODER}"
    for folder in ("refs", "snapshots/0"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("0")
    save_file(weights, repository / "snapshots/0/model.safetensors")


def write_photos(folder):
    # From there, as their own modules have moved between releases.
    from trainers.contract import IMAGES_A_CLASS, Synthetic

    source, marks = Synthetic("synthetic"), ["image,part,x,y"]
    for kind in range(2):
        for index in range(7):
            image, points = source.read(kind * IMAGES_A_CLASS + index)
            name = f"examples/{kind}/{index}.png" if index < 2 else f"new/{kind}-{index}.png"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image.resize((32, 32)).save(folder / name)
            for part, point in zip(source.part_names, points * 32 / image.width, strict=True):
                marks.append(f"{name},{part},{point[0]:.1f},{point[1]:.1f}".replace("nan", ""))
    (folder / "parts.csv").write_text("\n".join(marks))


def answers(folder, name, marked):
    from trainers.predictor import Predictor

    parts = [folder / "parts.csv"] * marked
    predictor = Predictor(folder / f"{name}.pt", folder / "examples", parts, "cpu")
    return [[each.label, each.probability] for each in predictor.predict(folder / "new")]


def save_models(folder, scratch):
    from trainers.common.registry import shipped_methods
    from trainers.contract import CPU, Evaluation, Storage, Synthetic, Trainer, tiny
    from trainers.errors import Refusal
    from trainers.methods import config_class

    catalog, storage, said = Synthetic("synthetic"), Storage(scratch / "trials"), {}
    for name, options in ({x: {"method": x} for x in shipped_methods()} | VARIANTS).items():
        if config_class(options["method"]).backbone.startswith("timm:"):
            options = options | {"backbone": f"timm:{ENCODER}", "image_size": 64}
        try:
            trial = Evaluation(tiny(**SIZE | options), catalog.fingerprint).trial
        except Refusal as refusal:
            print(f"This release has no {name}: {refusal}")
            continue
        Trainer(catalog, storage, CPU).train(trial)
        (folder / f"{name}.pt").write_bytes(storage.model(trial).read_bytes())
        marked = trial.config.method == "comet"
        said[name] = {"marked": marked, "answers": answers(folder, name, marked)}
    (folder / "answers.json").write_text(json.dumps(said))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=name, FEWSHOT_CACHE=f"{name}/cache")
        publish_encoder(scratch)
        write_photos(kept := scratch / "kept")
        save_models(kept, scratch)
        with tarfile.open(sys.argv[1], "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            archive.add(kept, ".")
