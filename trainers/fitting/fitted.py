"""A frozen encoder with its examples and their calibration: all that answering needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from trainers.backbones.timm_models import can_hide_tokens, full_name, makers_options
from trainers.common.registry import method_names
from trainers.common.words import say
from trainers.config import Config
from trainers.config.encoder import TIMM
from trainers.errors import Refusal, unknown
from trainers.fitting.calibration import Calibration
from trainers.fitting.cross_validation import CrossValidation
from trainers.fitting.encoding import learn_parts
from trainers.fitting.examples import Examples, KeptPhotos
from trainers.methods import build_learner, config_class, make_config
from trainers.methods.frozen import FrozenLearner
from trainers.models import model_bytes, place
from trainers.options import Value, options_of
from trainers.plugins import users_commit
from trainers.scoring.accuracy import embed_all, scoring
from trainers.scoring.classifier import FrozenClassifier, Solution
from trainers.training.budgets import settled

SHARED_OPTIONS = {"image_size", "precision", "resampling", "view"}


def ways_of_explaining() -> dict[str, type[Config]]:
    classes = map(config_class, method_names())
    return {each.fitted_as: each for each in classes if each.fitted_as}


def config_for(explain: str) -> type[Config]:
    if explain not in (ways := ways_of_explaining()):
        raise unknown("way of explaining", explain, ways)
    return ways[explain]


def config_on(
    encoder: str, explain: str = "none", overrides: Mapping[str, Value] | None = None
) -> Config:
    """With the options under which that encoder is used as its makers meant."""
    name, method = full_name(encoder.removeprefix(TIMM)), config_for(explain)
    changes, own = dict(overrides or {}), options_of(method).keys() - options_of(Config).keys()
    for key in changes.keys() - (settable := own | SHARED_OPTIONS):
        raise unknown("option", key, settable)
    given = {"method": method.method, "backbone": TIMM + name} | makers_options(name)
    return make_config(settled(given | changes))


def frozen_learner(config: Config, part_names: Sequence[str]) -> FrozenLearner[Any]:
    """Its encoder's weights are yet to be loaded."""
    config.require_tokens(can_hide_tokens(config.backbone.partition(":")[2]))
    if config.needs_parts and not part_names:
        raise Refusal(
            "To explain by parts, mark them on one to five photos. Save the marks in the photos' "
            "folder as parts.csv (columns image,part,x,y), or give fit an export with --parts."
        )
    names = tuple(part_names) if config.needs_parts else ()
    learner = build_learner(config, len(names))
    assert isinstance(learner, FrozenLearner)
    learner.part_names = names
    return learner.eval()


@dataclass(frozen=True)
class Fitted:
    learner: FrozenLearner[Any]
    examples: Examples
    calibration: Calibration
    # Model format 3 kept none, so its boundary is solved for again.
    solution: Solution | None = None

    @classmethod
    def of(cls, learner: FrozenLearner[Any], examples: Examples) -> "Fitted":
        validation = CrossValidation(learner, examples)
        return cls(learner, examples, Calibration.of(validation.held_out()), validation.solution)

    @classmethod
    def from_model(cls, learner: FrozenLearner[Any], content: dict[str, Any]) -> "Fitted":
        examples = Examples.from_stored(content["examples"])
        solution = Solution(**content["solution"]) if "solution" in content else None
        return cls(learner, examples, Calibration(**content["calibration"]), solution)

    def to_bytes(self) -> bytes:
        assert self.solution
        return model_bytes(
            self.learner,
            self.learner.part_names,
            users_commit(),
            examples=self.examples.stored(),
            calibration=asdict(self.calibration),
            solution=self.solution._asdict(),
        )

    def classifier(self, device: torch.device) -> FrozenClassifier:
        examples, photos = self.examples, KeptPhotos(self.learner, device, self.examples)
        embedded, sharpness = examples.embedded.to(device), self.calibration.sharpness
        return FrozenClassifier(
            self.learner, photos, examples.by_class, embedded, sharpness, self.solution
        )

    def deciding_from(self, way: str, device: torch.device) -> "Fitted":
        """The same encoder and examples, deciding in that way from the kept copies."""
        old, examples = self.learner, self.examples
        learner = frozen_learner(old.config.as_stage(config_for(way)), examples.part_names)
        learner.trunk.load_state_dict(old.trunk.state_dict())
        learner.preprocessing = old.preprocessing
        photos = KeptPhotos(place(learner, device), device, examples)
        say(f"Encoding the model's {len(examples.files):,} examples again, to decide from {way}.")
        is_marked = ~examples.marks.isnan().flatten(1).all(dim=1).numpy()
        learn_parts(learner, photos, [x[is_marked[x]].tolist() for x in examples.by_class.values()])
        with scoring(learner):
            embedded = embed_all(learner, photos, np.arange(len(examples.files))).as_support.cpu()
        return Fitted.of(learner, replace(examples, embedded=embedded))
