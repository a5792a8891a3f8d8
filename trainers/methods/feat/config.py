from dataclasses import dataclass
from typing import Literal, NamedTuple

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.options import option


class Weights(NamedTuple):
    sharpness: float
    contrastive_sharpness: float
    contrastive_weight: float


# Its authors' for miniImageNet, by whether the backbone is Conv-4 and whether there is one shot.
PUBLISHED = {
    (True, True): Weights(1 / 64, 1 / 16, 1.0),
    (True, False): Weights(1 / 32, 1 / 64, 0.1),
    (False, True): Weights(1 / 64, 1 / 64, 0.01),
    (False, False): Weights(1 / 64, 1 / 32, 0.1),
}


@dataclass(frozen=True, kw_only=True)
class FEATConfig(FinetunedConfig):
    method = "feat"
    revision = 2
    earlier_revisions = (1,)

    conv4_features: Literal["map", "peaks"] = option(
        "peaks",
        "conv4's whole last map, or each channel's largest value",
        paper="peaks",
        omitted_at="map",
    )
    sharpness: float | None = option(
        None, "multiplies squared distances; auto is its authors'", above=0, affects_pace=False
    )
    contrastive_sharpness: float | None = option(
        None, "the same in the second loss", above=0, omitted_at=None, affects_pace=False
    )
    contrastive_weight: float | None = option(
        None, "weight of the second loss; auto is its authors'", least=0, affects_pace=False
    )

    @property
    def weights(self) -> Weights:
        published = PUBLISHED[self.backbone == "conv4", self.shots == 1]
        given = {name: getattr(self, name) for name in Weights._fields}
        return published._replace(**{name: x for name, x in given.items() if x is not None})

    def unread(self) -> set[str]:
        return super().unread() | (set() if self.backbone == "conv4" else {"conv4_features"})


CONFIG = FEATConfig
