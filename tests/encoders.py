"""timm's smallest encoders, with made-up weights put where a download would leave them."""

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

RESNET, VIT = "test_resnet.r160_in1k", "test_vit.r160_in1k"
COLOURS = {"red": (200, 40, 40), "green": (40, 170, 60), "blue": (40, 60, 210)}


def publish(hub, name, seed):
    repository = hub / f"models--timm--{name}"
    for folder in ("refs", "snapshots/0"):
        (repository / folder).mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text("0")
    torch.manual_seed(seed)
    weights = timm.create_model(name).state_dict()
    save_file(weights, repository / "snapshots/0/model.safetensors")
    return weights


def blotches(colour, rng):
    """A synthetic photo that even a random encoder can class, and that is like no other."""
    cells = np.add(colour, rng.integers(-40, 40, (6, 8, 1)) + rng.integers(-8, 8, 3))
    return Image.fromarray(cells.clip(0, 255).astype(np.uint8)).resize((160, 120))


def speckles(colour, rng):
    """As `blotches`, with the fine detail by which one object is known again."""
    grain = Image.fromarray(rng.integers(80, size=(24, 32), dtype=np.uint8)).resize((160, 120))
    pixels = np.asarray(blotches(colour, rng)) + np.asarray(grain, int)[..., None] - 40
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_blotches(root, counts, seed=0):
    """`counts` gives each folder its number of photos. A colour's name must end the folder's."""
    rng = np.random.default_rng(seed)
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        (colour,) = (COLOURS[name] for name in COLOURS if folder.lower().endswith(name))
        for number in range(count):
            blotches(colour, rng).save(root / folder / f"{seed}-{number}.png")
    return root
