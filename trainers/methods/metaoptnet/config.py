from dataclasses import dataclass

from trainers.config import DistanceFreeConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class MetaOptNetConfig(DistanceFreeConfig):
    method = "metaoptnet"
    revision = 1

    svm_c: float = option(0.1, "C: the SVM's price for a margin error", above=0, paper=0.1)


CONFIG = MetaOptNetConfig
