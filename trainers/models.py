"""The model file: a learner's best weights, with the options and part names that rebuild it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from trainers.common.formats import check_format
from trainers.config import Config
from trainers.data.preprocessing import Preprocessing
from trainers.errors import Refusal
from trainers.methods import build_learner, config_class, make_config
from trainers.methods.base import Learner
from trainers.options import UNSET, Value, options_of, show
from trainers.storage.disk import DISK, Files
from trainers.storage.tensor_files import from_bytes, to_bytes

# 2 added class_names and preprocessing. 3 added to preprocessing, and a fitted model's examples.
MODEL_FORMAT = 3


def place(learner: Learner[Any], device: torch.device) -> Learner[Any]:
    learner.to(device)
    for weight in learner.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return learner


def weights_of(learner: Learner[Any]) -> dict[str, torch.Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in learner.state_dict().items()}


def model_bytes(learner: Learner[Any], part_names: tuple[str, ...], **more: object) -> bytes:
    content = {
        "format": MODEL_FORMAT,
        "options": learner.config.values(),
        "part_names": list(part_names),
        "class_names": list(learner.class_names),
        "preprocessing": asdict(learner.preprocessing),
        "weights": weights_of(learner),
    }
    return to_bytes(content | more)


def save_model(path: Path, learner: Learner[Any], part_names: tuple[str, ...]) -> None:
    DISK.write(path, model_bytes(learner, part_names))


def read_model(path: str | Path, files: Files = DISK) -> dict[str, Any]:
    stored, name = files.read(Path(path)), files.name(Path(path))
    if stored is None:
        raise FileNotFoundError(name)
    if (content := from_bytes(stored)) is None:
        raise Refusal(f"{name} is damaged, or is not a model. Delete it to have it made again.")
    if not (isinstance(content, dict) and "options" in content):
        raise Refusal(f"{name} is not a model of this project. A finished trial leaves a model.pt.")
    check_format(content.get("format"), MODEL_FORMAT, name)
    return content


@contextmanager
def naming_the_damage(name: object) -> Iterator[None]:
    """Around the use of what `read_model` gave."""
    try:
        yield
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise Refusal(f"{name} is damaged ({cause}). Delete it to have it made again.") from error


def saved_config(options: Mapping[str, Value]) -> Config:
    """A model older than an option runs at that option's old behaviour, whatever its default."""
    implied = {
        name: declared.spec.omitted_at
        for name, declared in options_of(config_class(show(options["method"]))).items()
        if declared.spec.omitted_at is not UNSET
    }
    return make_config(implied | dict(options))


def learner_from(
    content: dict[str, Any], name: object, config: Config | None = None
) -> Learner[Any]:
    with naming_the_damage(name):
        saved = saved_config(content["options"])
        if config and config.method != saved.method:
            raise Refusal(f"{name} holds a {saved.method} model, not a {config.method} one.")
        class_names = tuple(content.get("class_names", ()))
        learner = build_learner(config or saved, len(content["part_names"]), class_names)
        learner.load_state_dict(content["weights"])
        learner.part_names = tuple(content["part_names"])
        stated = content.get("preprocessing")
        learner.preprocessing = (
            Preprocessing(**stated) if stated else Preprocessing.of(saved.image_size)
        )
    return learner.eval()


def load_model(path: str | Path, config: Config | None = None, files: Files = DISK) -> Learner[Any]:
    """The saved learner, on the CPU and ready to score. `config` may change how it scores."""
    return learner_from(read_model(path, files), files.name(Path(path)), config)
