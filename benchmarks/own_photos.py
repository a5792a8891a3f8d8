"""`python -m benchmarks.own_photos DIR`: what `fit` makes of a folder, beside plain timm.

Each draw takes some photos of each class as examples, and asks about the others that are not
twins of those. Every row meets the same draws. Only half of the photos, chosen by their
names, are ever asked about, so that the other half is free for tuning.
"""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import timm
import torch
import typer
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import Tensor
from torch.nn import functional as F

from trainers.backbones.timm_models import makers_options
from trainers.common.cache import Entry
from trainers.common.commands import run_command
from trainers.common.digests import digest
from trainers.config.encoder import DEFAULT_ENCODER, TIMM
from trainers.data.photos.parts_file import Parts, read_parts
from trainers.device.malloc import keep_freed_memory
from trainers.explain.kinds import PCK_RADIUS
from trainers.explain.regions import squares
from trainers.fitting.encoding import encode_examples
from trainers.fitting.examples import Examples
from trainers.fitting.fitted import Fitted, frozen_learner
from trainers.methods import make_config
from trainers.methods.frozen import centres_of
from trainers.scoring.new_photos import labelled_photos

CPU, DRAWS, BINS, RATE = torch.device("cpu"), 50, 10, 0.05
# Of logistic regression on features of length 1. Each is the best on some of the tuning photos.
STRENGTHS = (10, 1000)
Rows = NDArray[np.int64]


class Draw(NamedTuple):
    known: Rows
    asked: Rows


def encoded(
    root: Path, encoder: str, method: str, parts: Parts | None = None, **more: Any
) -> Fitted:
    options = {"method": method, "backbone": TIMM + encoder} | makers_options(encoder) | more
    learner = frozen_learner(make_config(options), parts.names if parts else ())
    learner.trunk.fetch()
    examples, _ = encode_examples(learner, CPU, root, labelled_photos(root).classes, parts)
    return Fitted.of(learner, examples)


def draws(examples: Examples, shots: int) -> list[Draw]:
    rng, groups, found = np.random.default_rng(shots), examples.groups.numpy(), []
    untouched = np.array([zlib.crc32(Path(x).name.encode()) % 2 == 1 for x in examples.files])
    for _ in range(DRAWS):
        known = np.concatenate([rng.choice(x, shots, False) for x in examples.by_class.values()])
        found.append(Draw(known, np.flatnonzero(untouched & ~np.isin(groups, groups[known]))))
    return found


def refitted(fitted: Fitted, rows: Rows) -> Fitted:
    return Fitted.of(fitted.learner, fitted.examples.take(rows))


def probabilities(fitted: Fitted, draw: Draw) -> Tensor:
    classifier = refitted(fitted, draw.known).classifier(CPU)
    return classifier.shares(fitted.examples.embedded[draw.asked]).sum(dim=1).softmax(dim=-1)


def calibration_error(confidence: Tensor, right: Tensor) -> float:
    bins = (confidence * BINS).long().clamp(max=BINS - 1)
    gaps = torch.zeros(BINS).index_add(0, bins, confidence - right.float())
    return 100 * float(gaps.abs().sum()) / len(right)


def strangers(fitted: Fitted, draw: Draw, labels: Tensor, seed: int) -> list[float]:
    """With a fifth of the classes unknown: AUROC, known photos rejected, and strangers rejected."""
    count = int(labels.max()) + 1
    unknown = np.isin(labels, np.random.default_rng(seed).choice(count, max(1, count // 5), False))
    model = refitted(fitted, draw.known[~unknown[draw.known]])
    familiarity = model.classifier(CPU).familiarity(fitted.examples.embedded[draw.asked]).numpy()
    truth, enough = unknown[draw.asked], len(model.calibration.familiarity) >= 1 / RATE
    if not truth.any():
        # Every photo of the unknown class is a twin of one that was drawn.
        return [np.nan] * 3
    rejected = familiarity < model.calibration.threshold(RATE) if enough else np.nan * familiarity
    return [
        100 * x
        for x in (
            roc_auc_score(truth, -familiarity),
            *(rejected[x].mean() for x in (~truth, truth)),
        )
    ]


def timm_features(files: list[Path], encoder: str, size: int | None) -> Tensor:
    """With none of our code: timm's transform, at its own size or at `size`."""

    def compute() -> object:
        sized: dict[str, Any] = {"img_size": size} if size and "vit" in encoder else {}
        model = timm.create_model(encoder, pretrained=True, num_classes=0, **sized).eval()
        settings = resolve_model_data_config(model) | ({"input_size": size} if size else {})
        transform: Any = create_transform(**settings)
        return [model(transform(Image.open(x).convert("RGB"))[None])[0].tolist() for x in files]

    return torch.tensor(
        Entry("benchmark", digest([list(map(str, files)), encoder, size])).value(compute)
    )


def baselines(features: Tensor, labels: Tensor) -> dict[str, Callable[[Draw], Tensor]]:
    unit = F.normalize(features)

    def prototypes(draw: Draw) -> Tensor:
        means = unit[draw.known].unflatten(0, (int(labels.max()) + 1, -1)).mean(dim=1)
        return unit[draw.asked] @ F.normalize(means).T

    def regression(values: Tensor, strength: float) -> Callable[[Draw], Tensor]:
        model = LogisticRegression(C=strength, max_iter=1000)
        return lambda draw: torch.from_numpy(
            model.fit(values[draw.known], labels[draw.known]).predict_proba(values[draw.asked])
        )

    return {
        "cosine prototypes": prototypes,
        "logistic regression, default": regression(features, 1),
        **{f"logistic regression, C={each}": regression(unit, each) for each in STRENGTHS},
    }


def spread(values: Any) -> str:
    return f"{np.mean(values):5.1f} ± {1.96 * np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def with_marked(root: Path, encoder: str, marks: Path, photos: list[Path], **more: Any) -> Fitted:
    """Prints the PCK on the photos whose marks it was not shown."""
    truth, rng = read_parts(marks, photos), np.random.default_rng(more.pop("draw", 0))
    shown = [photos[x] for x in rng.choice(len(photos), more["marked_photos"], False)]
    parts = replace(truth, points={path: truth.points[path] for path in shown})
    fitted = encoded(root, encoder, "matched_parts", parts, **more)
    places = np.stack([truth.points[x] / Image.open(x).size for x in photos])
    counted = ~np.isnan(places[..., 0]) & np.array([x not in shown for x in photos])[:, None]
    misses = np.linalg.norm(centres_of(fitted.examples.embedded).numpy() - places, axis=-1)
    usual = np.linalg.norm(np.nanmean(places, axis=0) - places, axis=-1)
    ours, blind = (100 * (x <= PCK_RADIUS)[counted].mean() for x in (misses, usual))
    print(f"PCK with {more}: {ours:.1f}; always the mean place: {blind:.1f}")
    return fitted


def defects_covered(fitted: Fitted, photos: list[Path]) -> Iterator[str]:
    """Where each photo has a mask of the same name."""
    size, side = fitted.learner.config.image_size, fitted.learner.side
    corners = (centres_of(fitted.examples.embedded[:, -3:]) - side / 2) * size
    masks = [Image.open(x.with_suffix(".png")).convert("L") for x in photos]
    defects = torch.from_numpy(
        np.array([x.resize((size, size), Image.Resampling.BOX) for x in masks])
    )
    marked = (defects > 127).flatten(1).any(dim=1)
    # Another photo's patches keep whatever position alone gives away.
    others = corners[torch.randperm(len(corners), generator=torch.Generator().manual_seed(0))]
    for name, places in (("its patches", corners), ("another photo's", others)):
        inside = (defects * squares(places, side * size, size)).sum(dim=(1, 2))
        shares = (inside / defects.sum(dim=(1, 2)))[marked]
        touched, most = (100 * float(x.float().mean()) for x in (shares > 0, shares >= 0.5))
        yield f"Of {len(shares)} defects, {name} touch {touched:.0f}%; half of {most:.0f}%."


def own_photos(
    root: Path,
    shots: Annotated[list[int], typer.Option()],
    encoder: str = DEFAULT_ENCODER,
    explanations: bool = True,
    full_size: Annotated[bool, typer.Option(help="Also run timm at its own input size.")] = False,
) -> None:
    torch.set_grad_enabled(False)
    # scikit-learn doubts that one example a class is meant.
    warnings.filterwarnings("ignore", "The number of unique classes")
    keep_freed_memory()
    folder, ours = labelled_photos(root), {"whole photo": encoded(root, encoder, "whole_photo")}
    examples, size = ours["whole photo"].examples, ours["whole photo"].learner.config.image_size
    photos, names = [root / name for name in examples.files], list(examples.by_class)
    labels = torch.tensor(list(map(names.index, examples.labels)))
    if explanations:
        ours["three patches"] = encoded(root, encoder, "sealed_patches")
        if photos[0].with_suffix(".png").exists() and photos[0].suffix != ".png":
            print(*defects_covered(ours["three patches"], photos), sep="\n")
    if explanations and (marks := folder.marks):
        for count, draw, sealed in (
            (5, 0, "no"),
            (5, 1, "no"),
            (5, 2, "no"),
            (5, 0, "yes"),
        ):
            more = {"marked_photos": count, "draw": draw, "sealed": sealed}
            ours[f"parts {more}"] = with_marked(root, encoder, marks, photos, **more)
    features = {f"timm at {size} px": timm_features(photos, encoder, size)}
    features |= {"timm at its own size": timm_features(photos, encoder, None)} if full_size else {}
    features["our view"] = examples.embedded[:, 0, :-2]
    rivals = {
        f"{source}, {name}": each
        for source, values in features.items()
        for name, each in baselines(values, labels).items()
        if source != "our view" or "default" not in name
    }
    for count in shots:
        print(f"\n{len(names)}-way {count}-shot: accuracy, and its lead over the whole photo")
        drawn, first = draws(examples, count), None
        for name in (*ours, *rivals):
            answers = [
                probabilities(ours[name], x) if name in ours else rivals[name](x) for x in drawn
            ]
            right = [
                x.argmax(dim=-1) == labels[d.asked] for x, d in zip(answers, drawn, strict=True)
            ]
            accuracy = np.array([100 * float(each.float().mean()) for each in right])
            first = accuracy if first is None else first
            line = f"{name:62}{spread(accuracy)}  {spread(accuracy - first)}"
            if name in ours:
                sure = [x.amax(dim=-1) for x in answers]
                errors = list(map(calibration_error, sure, right))
                pooled = calibration_error(torch.cat(sure), torch.cat(right))
                line += f"  ECE of all draws {pooled:.1f}, of each"
                found = [strangers(ours[name], x, labels, n) for n, x in enumerate(drawn)]
                odd = np.mean([each for each in found if not np.isnan(each[0])], axis=0)
                line += f" {np.mean(errors):.1f}  AUROC, false and true rejections {odd.round(1)}"
            print(line, flush=True)


if __name__ == "__main__":
    run_command(own_photos)
