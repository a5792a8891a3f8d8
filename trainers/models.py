"""The model file: a learner's best weights, with the options and part names that rebuild it."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import torch

from trainers.common import registry
from trainers.common.cache import cache_root
from trainers.common.commits import Commit
from trainers.common.formats import check_format
from trainers.common.source_files import as_bytes, as_text, write_sources
from trainers.config import Config
from trainers.config.encoder import TIMM, BackboneName
from trainers.config.patches import WHOLE_IMAGE
from trainers.data.preprocessing import Preprocessing
from trainers.errors import Refusal
from trainers.methods import build_learner, config_class
from trainers.methods.base import Learner
from trainers.storage.disk import DISK, Files
from trainers.storage.identity import saved_config
from trainers.storage.tensor_files import from_bytes, to_bytes

# 2 added class_names and preprocessing. 3 added to preprocessing, and a fitted model's examples.
# 4 added the revision, the plugins and a fitted model's boundary, and took out its photos.
# 5 added the plugins' source, the user's commit and the chooser's revision.
MODEL_FORMAT = 5


def place(learner: Learner[Any], device: torch.device) -> Learner[Any]:
    learner.to(device)
    for weight in learner.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return learner


def weights_of(learner: Learner[Any]) -> dict[str, torch.Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in learner.state_dict().items()}


def model_bytes(
    learner: Learner[Any], part_names: tuple[str, ...], commit: Commit | None = None, **more: object
) -> bytes:
    content = {
        "format": MODEL_FORMAT,
        "options": learner.config.values(),
        "revision": learner.config.revision,
        "chooser_revision": chooser.revision if (chooser := learner.config.chooser) else None,
        "plugins": {
            each.plugin: {
                "meaning": each.meaning,
                "snapshot": each.snapshot,
                "sources": as_text(each.sources),
            }
            for each in learner.config.added
        },
        # Without the remote's address, as a model may go to a blind review.
        "commit": {"id": commit.id, "dirty": commit.dirty} if commit else {},
        "part_names": list(part_names),
        "class_names": list(learner.class_names),
        "preprocessing": asdict(learner.preprocessing),
        "weights": weights_of(learner),
    }
    return to_bytes(content | more)


def save_model(path: Path, learner: Learner[Any], part_names: tuple[str, ...]) -> None:
    DISK.write(path, model_bytes(learner, part_names))


def _remedy(name: object) -> str:
    """Only a model in a trial's folder is surely ours, and can be made again."""
    is_a_trials = re.search(r"(^|[/\\])[0-9a-f]{16}[/\\]model\.pt$", str(name))
    return " Delete it to have it made again." if is_a_trials else ""


def read_model(path: str | Path, files: Files = DISK) -> dict[str, Any]:
    stored, name = files.read(Path(path)), files.name(Path(path))
    if stored is None:
        raise FileNotFoundError(name)
    if (content := from_bytes(stored)) is None:
        raise Refusal(f"{name} is not a model, or is damaged.{_remedy(name)}")
    if not (isinstance(content, dict) and {"options", "format"} <= content.keys()):
        raise Refusal(f"{name} is not a model of this project. A finished trial leaves a model.pt.")
    check_format(content.get("format"), MODEL_FORMAT, name)
    return content


@contextmanager
def naming_the_damage(name: object) -> Iterator[None]:
    """Around the use of what `read_model` gave."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise Refusal(f"{name} is damaged ({cause}).{_remedy(name)}") from error


def _how_to_get(content: dict[str, Any], module: str, name: object) -> str:
    """The source that trained it, which is never run unless the user names it."""
    saved, commit = content["plugins"][module], Commit.stored(content["commit"])
    kept = cache_root() / "plugins" / saved["snapshot"]
    trained_at = f" It was trained at commit {commit}." if commit else ""
    if "sources" in saved:
        command = ["python", "-m", "trainers.predict", str(name), "--extract-plugin", "plugin"]
        return (
            f"{trained_at} The model holds that source. `{shlex.join(command)}` writes it out, "
            f"and runs none of it. If you trust it, add --plugin {shlex.quote(f'plugin/{module}')}"
        )
    if kept.is_dir() and saved["snapshot"].isalnum():
        return f" The cache has that source: add --plugin {shlex.quote(str(kept / module))}"
    return " The model does not hold that source. Ask its author, or train it again."


def _require_its_plugins(content: dict[str, Any], name: object) -> None:
    options = content["options"]
    patches = options.get("patches", WHOLE_IMAGE)
    added = registry.added_behind(options["method"], options["backbone"], patches)
    for module, source in content["plugins"].items():
        if source["meaning"] in {each.meaning for each in added}:
            continue
        fault = (
            ", whose code has since changed."
            if module in {each.plugin for each in added}
            else f". Add --plugin {shlex.quote(module)} if you have it."
        )
        how = _how_to_get(content, module, name)
        raise Refusal(f"{name} was trained by the plugin {module}{fault}{how}")
    backbones = (*get_args(BackboneName), *registry.BACKBONES)
    for kind, known in (("method", registry.method_names()), ("backbone", backbones)):
        if options[kind] not in known and not options[kind].startswith(TIMM):
            raise Refusal(
                f"{name} needs a plugin that adds the {kind} {options[kind]!r}. The model is too "
                "old to name or hold it. Get it from the model's author, and add --plugin MODULE."
            )


def extract_plugins(path: Path, folder: Path) -> list[str]:
    """Writes out the source that a model holds, runs none of it, and returns its modules."""
    if not path.is_file():
        raise Refusal(f"There is no model at {path}.")
    content = read_model(path)
    with naming_the_damage(path):
        saved = content.get("plugins", {})
        held = {module: each["sources"] for module, each in saved.items() if "sources" in each}
        if not held:
            raise Refusal(f"{path} holds no plugin's source.")
        write_sources({k: v for x in held.values() for k, v in as_bytes(x).items()}, folder)
    return list(held)


def _require_its_code(content: dict[str, Any], name: object) -> None:
    """Other code could give other answers from the same weights."""
    _require_its_plugins(content, name)
    for option, key in ("method", "revision"), ("patches", "chooser_revision"):
        if (revision := content[key]) is None:
            continue
        method = config_class(content["options"][option])
        if revision not in (method.revision, *method.earlier_revisions):
            raise Refusal(
                f"{name} was trained by revision {revision} of {method.method}, and this code has "
                f"revision {method.revision}. Open it with the code that saved it, or train it "
                "again."
            )


def _upgraded(content: dict[str, Any]) -> dict[str, Any]:
    options = content["options"]
    implied: dict[str, Any] = {
        "class_names": [],
        "preprocessing": asdict(Preprocessing.of(options["image_size"])),
        # Shipped methods began at 1. A plugin's model runs whichever source is loaded.
        "revision": None if options["method"] in registry.METHODS else 1,
        "chooser_revision": None,
        "plugins": {},
        "commit": {},
    }
    return implied | content


def learner_from(
    content: dict[str, Any], name: object, config: Config | None = None
) -> Learner[Any]:
    with naming_the_damage(name):
        _require_its_code(content := _upgraded(content), name)
        saved = saved_config(content["options"])
        if config and config.method != saved.method:
            raise Refusal(f"{name} holds a {saved.method} model, not a {config.method} one.")
        class_names = tuple(content["class_names"])
        learner = build_learner(config or saved, len(content["part_names"]), class_names)
        learner.load_state_dict(content["weights"])
        learner.part_names = tuple(content["part_names"])
        learner.preprocessing = Preprocessing(**content["preprocessing"])
    return learner.eval()


def load_model(path: str | Path, config: Config | None = None, files: Files = DISK) -> Learner[Any]:
    """The saved learner, on the CPU and ready to score. `config` may change how it scores."""
    return learner_from(read_model(path, files), files.name(Path(path)), config)
