"""Meta DeepBDC (Xie et al., 2022): prototypes of the Brownian distance covariance of channels."""

from typing import Any

from torch import Tensor, nn

from trainers.methods.base import Learner
from trainers.methods.base_classifier.learner import new_weights
from trainers.methods.deepbdc.config import DeepBDCConfig
from trainers.methods.deepbdc_pretraining.learner import BDCLearner
from trainers.methods.prototypes import squared_distances


class DeepBDC(BDCLearner[DeepBDCConfig]):
    def inherit(self, first_stage: Learner[Any]) -> None:
        pretrained = first_stage.state_dict()
        self.load_state_dict({name: pretrained[name] for name in self.state_dict()})

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(new_weights(self), self.config.head_lr_factor)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        prototypes = support.mean(dim=2)
        # The paper's choice for each, which a test at other shots must not change.
        if self.config.shots == 1:
            return self.config.sharpness * queries @ prototypes.mT
        return -self.config.sharpness * squared_distances(queries, prototypes)


LEARNER = DeepBDC
