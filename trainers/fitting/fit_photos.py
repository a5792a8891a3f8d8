"""From a folder of labelled photos to a model file and its page."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainers.common.words import counted, say
from trainers.config.encoder import DEFAULT_ENCODER, TIMM
from trainers.data.photos.labelled_folder import LabelledFolder
from trainers.device.detection import choose_device
from trainers.device.malloc import keep_freed_memory
from trainers.errors import Refusal
from trainers.fitting.album import album_bytes
from trainers.fitting.calibration import Calibration
from trainers.fitting.cross_validation import CrossValidation, HeldOut
from trainers.fitting.encoding import encode_examples, read_marks, require_within_limits
from trainers.fitting.examples import Examples
from trainers.fitting.fitted import Fitted, config_on, frozen_learner
from trainers.fitting.outputs import Outputs
from trainers.fitting.progress import working
from trainers.fitting.verdict.outlook import outlook
from trainers.fitting.verdict.page import to_html
from trainers.fitting.verdict.report import Fit, together, warnings_about
from trainers.fitting.verdict.score import Score, confusion_of
from trainers.fitting.verdict.suspects import wrong_answers
from trainers.methods.frozen import FrozenLearner
from trainers.models import place
from trainers.options import Value
from trainers.scoring.new_photos import labelled_photos, require_classes

TESTED_AT_ONCE = 1000


def _held_back(folder: LabelledFolder, photos: list[Path], labels: list[str]) -> set[Path]:
    """The photos under test/, unless their classes have no others."""
    tested = {path for path in photos if folder.splits.get(path) == "novel"}
    learnt = {label for path, label in zip(photos, labels, strict=True) if path not in tested}
    return {x for x, label in zip(photos, labels, strict=True) if x in tested and label in learnt}


def _with_test(fit: Fit, fitted: Fitted, tested: Examples, root: Path) -> Fit:
    is_seen = np.isin(tested.groups, fitted.examples.groups)
    fit = replace(fit, left_out=[root / tested.files[row] for row in np.flatnonzero(is_seen)])
    if is_seen.all():
        return fit
    new, classifier = tested.take(np.flatnonzero(~is_seen)), fitted.classifier(torch.device("cpu"))
    logits = [classifier.shares(x).sum(dim=1) for x in new.embedded.split(TESTED_AT_ONCE)]
    names, rows = classifier.names, np.arange(len(new.labels))
    truths = torch.tensor(list(map(names.index, new.labels)))
    answers = HeldOut(rows, truths, torch.cat(logits), torch.zeros(len(rows)), new.groups.numpy())
    return replace(fit, test=confusion_of(answers, names), test_score=Score.of(answers, names))


def fit_examples(
    learner: FrozenLearner[Any], examples: Examples, root: Path, outputs: Outputs
) -> tuple[Fitted, Fit]:
    """The model, and what cross-validation finds out about it. It writes nothing."""
    validation = CrossValidation(learner, examples)
    held_out, files = validation.held_out(), [root / name for name in examples.files]
    fitted = Fitted(learner, examples, Calibration.of(held_out), validation.solution)
    names, sharpness = list(examples.by_class), fitted.calibration.sharpness
    score = held_out and Score.of(held_out, names, cross_validated=True)
    suspects, hard = wrong_answers(held_out, sharpness, files, names) if held_out else ([], [])
    fit = Fit(
        model=outputs.model,
        page=outputs.page,
        classes={label: len(rows) for label, rows in examples.by_class.items()},
        confusion=held_out and confusion_of(held_out, names),
        curve={},
        suspects=suspects,
        near_duplicates=together(files, examples.objects.tolist()),
        skipped=[],
        warnings=warnings_about(fitted, score),
        score=score,
        hard=hard,
        groups=len(examples.groups.unique()),
    )
    if held_out and score:
        answer, reason, curve = outlook(validation, held_out, score, sharpness)
        fit = replace(fit, more_photos=answer, more_photos_reason=reason, curve=curve)
    return fitted, fit


def fit_photos(
    photos: str | Path,
    out: str | Path = "model.pt",
    *,
    explain: str = "none",
    parts: str | Path | None = None,
    label_column: str | None = None,
    group_by: str | None = None,
    encoder: str = DEFAULT_ENCODER,
    weights: str | Path | None = None,
    overrides: Mapping[str, Value] | None = None,
    device: str = "auto",
) -> Fit:
    """Writes the model to `out`, and its page and photos beside that. Nothing is trained."""
    root, outputs = Path(photos), Outputs.checked(Path(out))
    if weights and not Path(weights).is_file():
        raise Refusal(f"There is no weights file at {weights}.")
    config = config_on(encoder, explain, overrides)
    folder, chosen = labelled_photos(root, label_column, group_by), choose_device(device)
    require_within_limits(classes := require_classes(folder.classes, root), root)
    tested = _held_back(folder, folder.photos, [c for c in classes for _ in classes[c]])
    files = [path for path in folder.photos if path not in tested]
    if only := [c for c in classes if all(folder.splits.get(x) == "novel" for x in classes[c])]:
        say(
            f"Classes that lie only under test/, such as {only[0]}, take their examples from there."
        )
    needed = config.needs_parts or bool(parts)
    marks = read_marks(Path(parts) if parts else folder.marks, root, files, needed)

    keep_freed_memory()
    learner = frozen_learner(config, marks.names if marks else ())
    name = config.backbone.removeprefix(TIMM)
    say(f"Encoding {counted(len(folder.photos), 'photo')} with {name} at {config.image_size} px.")
    learner.trunk.fetch(Path(weights) if weights else None)
    place(learner, chosen)
    everything, skipped = encode_examples(learner, chosen, root, classes, marks, folder.groups)
    read = [root / each for each in everything.files]
    is_tested = np.array(list(map(_held_back(folder, read, everything.labels).__contains__, read)))
    with working("Measuring the accuracy"):
        examples = everything.take(np.flatnonzero(~is_tested))
        fitted, fit = fit_examples(learner, examples, root, outputs)
        fit = replace(fit, skipped=list(skipped), source=folder.source)
        fit = _with_test(fit, fitted, everything.take(np.flatnonzero(is_tested)), root)
    page = to_html(fit, fitted, root).encode(errors="replace")
    outputs.write(fitted.to_bytes(), page, album_bytes(examples))
    return fit
