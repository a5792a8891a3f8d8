"""The cost of a trial's pieces, and from those of the whole."""

import math
from dataclasses import dataclass

from trainers.config import Config
from trainers.data.catalog import Catalog, Split
from trainers.data.episodes import shape_of
from trainers.data.labelled import split_by_image
from trainers.options import Role, options_of, show


def cost_key(config: Config) -> str:
    """Equal for configs that one probe can stand for."""
    declared = options_of(type(config))
    free = config.unread() | {name for name in declared if not declared[name].spec.affects_pace}
    costly = {key: value for key, value in config.values(Role.TRAINING).items() if key not in free}
    costly |= {
        key: getattr(config, key) for key in ("test_ways", "test_shots") if getattr(config, key)
    }
    costly |= {"parts of": config.dataset} if config.needs_parts else {}
    return " ".join(f"{key}={show(value)}" for key, value in costly.items())


@dataclass(frozen=True)
class Pace:
    """Seconds for each."""

    training_batch: float
    embedded_image: float
    validation_episode: float
    test_episode: float

    def training_seconds(self, config: Config, catalog: Catalog) -> float:
        batches = float(config.steps)
        if config.classifies:
            batches *= len(split_by_image(catalog, "base").images) / config.batch_size
        validation = self._scoring_seconds(config, catalog, "validation")
        validations = max(1, math.ceil(config.steps / config.steps_a_validation))
        return batches * self.training_batch + validations * validation

    def test_seconds(self, config: Config, catalog: Catalog) -> float:
        return self._scoring_seconds(config, catalog, "novel")

    def _scoring_seconds(self, config: Config, catalog: Catalog, split: Split) -> float:
        if config.classifies:
            return len(split_by_image(catalog, split).images) * self.embedded_image
        episodes, ways, shots, queries = shape_of(catalog, split, config)
        each = self.test_episode if split == "novel" else self.validation_episode
        images = sum(len(members.images) for members in catalog.split(split))
        drawn = episodes * ways * (shots + queries)
        # An image that is drawn again is embedded once.
        return -images * math.expm1(-drawn / images) * self.embedded_image + episodes * each
