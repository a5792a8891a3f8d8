"""A trial's last two checkpoints, so that a damaged one costs only the steps between them."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from trainers.backbones.trunks import PretrainedTrunk, trunks_in
from trainers.common.formats import check_format
from trainers.errors import Refusal
from trainers.methods.base import Learner
from trainers.storage.disk import Files
from trainers.storage.tensor_files import from_bytes, to_bytes

# 2 added the method. 3 names each pretrained trunk, in place of holding its weights.
# 4 holds those of its unfrozen blocks.
CHECKPOINT_FORMAT = 4

log = logging.getLogger(__name__)


def _held_weights(learner: Learner[Any]) -> dict[str, Tensor]:
    return {
        f"{path}.{name}": weight
        for path, module in learner.named_modules()
        if isinstance(module, PretrainedTrunk)
        for name, weight in module.state_dict().items()
        if name.removeprefix("model.") not in module.unfrozen
    }


def own_weights(learner: Learner[Any]) -> dict[str, Tensor]:
    """A copy of all but a trunk's frozen weights, which never change and can be fetched again."""
    fetched, weights = _held_weights(learner), learner.state_dict()
    return {name: weights[name].to("cpu", copy=True) for name in weights if name not in fetched}


def load_own_weights(learner: Learner[Any], weights: dict[str, Tensor]) -> None:
    learner.load_state_dict(_held_weights(learner) | weights)


class Checkpoints:
    def __init__(self, first: Path, files: Files, learner: Learner[Any]) -> None:
        # The one to write next comes first.
        self.paths = [first, first.parent / f"{first.stem}-2.pt"]
        self.files = files
        self.method = learner.config.method
        self.trunks = trunks_in(learner)

    @cached_property
    def _trunk_digests(self) -> dict[str, str]:
        return {trunk.name: trunk.held_digest for trunk in self.trunks}

    def save(self, content: dict[str, Any]) -> None:
        labels = {"format": CHECKPOINT_FORMAT, "method": self.method, "trunks": self._trunk_digests}
        self.files.write(self.paths[0], to_bytes(labels | content))
        self.paths.reverse()

    def newest(self) -> dict[str, Any] | None:
        whole = {path: content for path in self.paths if (content := self._load(path))}
        self.paths.sort(key=lambda path: whole[path]["state"]["step"] if path in whole else -1)
        return whole.get(self.paths[-1])

    @property
    def newest_name(self) -> str:
        return self.files.name(self.paths[-1])

    def _load(self, path: Path) -> dict[str, Any] | None:
        stored, name = self.files.read(path), self.files.name(path)
        if stored is None:
            return None
        content = from_bytes(stored)
        if not (isinstance(content, dict) and "step" in content.get("state", ())):
            log.warning("%s is damaged, and is passed over.", name)
            return None
        check_format(content.get("format"), CHECKPOINT_FORMAT, name)
        if (method := content.get("method", self.method)) != self.method:
            raise Refusal(
                f"{name} is a checkpoint of {method}, not of {self.method}. "
                "Delete it to train afresh."
            )
        if (trunks := content.get("trunks")) and trunks != self._trunk_digests:
            raise Refusal(
                f"{name} was trained on other weights of {min(trunks)} than this machine has. "
                "Put those back, or delete the checkpoint to train afresh."
            )
        return content
