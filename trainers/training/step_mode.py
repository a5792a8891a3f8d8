"""Whether a trial's step is replayed: only once a rehearsal on this machine has borne it out."""

import json
import math
import os
import pickle
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import torch

from trainers.backbones import backbone
from trainers.common import registry
from trainers.common.cache import Entry
from trainers.common.digests import checksum, digest
from trainers.data.loader import Loader
from trainers.device.cuda_check import is_crowded
from trainers.device.detection import describe
from trainers.errors import Refusal
from trainers.methods.base import Learner
from trainers.options import Role, options_of
from trainers.training.rehearsal import Scene, Verdict, rehearse

EAGER, REPLAYED = "eager", "CUDA graph"
# A shorter stage could not win back the start of another process.
LEAST_UPDATES = 500
REHEARSAL_SECONDS = 300
DECLARATION = Learner.why_not_captured.__name__


class _NoRoom(Exception):
    """Another day there may be, so this is no verdict."""


def why_not_declared(learner: Learner[Any]) -> str:
    """A plugin must speak for itself: what it inherits was said of other code."""
    config = learner.config
    if config.teacher_stage():
        return "a rehearsal has no teacher"
    for each in learner.methods():
        if each.config.method in registry.METHODS and DECLARATION not in vars(type(each)):
            return f"the plugin's {type(each).__name__} does not define {DECLARATION}"
    if added := registry.BACKBONES.get(config.backbone):
        if not (declare := vars(added.classes[0]).get(DECLARATION)):
            return f"the plugin's {added.classes[0].__name__} does not define {DECLARATION}"
        if reason := declare(backbone(config)):
            return str(reason)
    return next(filter(None, (each.why_not_captured() for each in learner.methods())), "")


def why_not_tried(learner: Learner[Any], loader: Loader) -> str:
    """What needs no rehearsal to see."""
    config = learner.config
    if (allowed := os.environ.get("FEWSHOT_REPLAY") or "1") not in ("0", "1"):
        raise Refusal(f"FEWSHOT_REPLAY must be 0 or 1, not {allowed!r}.")
    if allowed == "0":
        return "FEWSHOT_REPLAY=0"
    if config.timed == "yes":
        return "a table of times runs every method the same way"
    updates = math.ceil(config.steps / config.episodes_an_update)
    if config.classifies:
        updates = config.steps * max(1, len(loader.labelled("base").images) // config.batch_size)
    if updates < LEAST_UPDATES:
        return f"it has fewer than {LEAST_UPDATES} updates"
    return why_not_declared(learner)


@cache
def _code() -> str:
    return checksum(x.read_bytes() for x in sorted(Path(__file__).parents[1].rglob("*.py")))


def _machine(device: torch.device) -> list[object]:
    driver = Path("/proc/driver/nvidia/version")
    cuda = device.type == "cuda"
    libraries = [str(torch.__version__), cuda and torch.backends.cudnn.version()]
    name = describe(device) if cuda else device.type
    return [platform.node(), name, driver.exists() and driver.read_text("utf-8"), libraries]


def _entry(learner: Learner[Any], scene: Scene) -> Entry:
    """One verdict serves every seed, length and rate."""
    config = learner.config
    declared = options_of(type(config))
    added = config.added
    options = {
        # In our own methods, such a number chooses other operations only by being zero.
        name: bool(value) if isinstance(value, float) and not added else value
        for name, value in config.values(Role.TRAINING).items()
        if name not in config.unread() | {"lr"}
        and not (isinstance(value, int) and not declared[name].spec.affects_pace)
    }
    shapes = [[x is not None and x.shape for x in size[0]] for size in scene.samples]
    data = [shapes, len(scene.class_names), scene.mirrored]
    code = [_code(), [each.meaning for each in added]]
    return Entry("rehearsals", digest([options, data, code, _machine(scene.device)]))


def rehearse_apart(scene: Scene) -> Verdict:
    """In a process of its own."""
    code = f"from {rehearse.__module__} import main; main()"
    paths = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-c", code],
            input=pickle.dumps(scene),
            capture_output=True,
            timeout=REHEARSAL_SECONDS,
            env=os.environ | {"PYTHONPATH": paths, "PYTHONBREAKPOINT": "0"},
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Verdict(f"the rehearsal was stopped after {REHEARSAL_SECONDS} s")
    try:
        return Verdict(*json.loads(ended.stdout.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        said = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Verdict(f"the rehearsal ended with status {ended.returncode}. {said}".strip())


def why_not_replayed(learner: Learner[Any], loader: Loader, may_rehearse: bool = True) -> str:
    """Empty if the step is to be replayed."""
    if reason := why_not_tried(learner, loader):
        return reason
    scene = Scene.of(learner, loader)
    entry = _entry(learner, scene)
    if not (may_rehearse or entry.read()):
        return "it has not been rehearsed"

    def lasting_verdict() -> Verdict:
        torch.cuda.empty_cache()
        if is_crowded((verdict := rehearse_apart(scene)).fault):
            raise _NoRoom
        return verdict

    try:
        fault, eager_seconds, replayed_seconds = Verdict(*entry.value(lasting_verdict))
    except _NoRoom:
        return "the GPU had no room for a rehearsal"
    if fault or replayed_seconds < eager_seconds:
        return fault
    return f"a replay took {1e3 * replayed_seconds:.1f} ms, against {1e3 * eager_seconds:.1f}"
