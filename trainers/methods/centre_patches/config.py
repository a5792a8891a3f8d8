from dataclasses import dataclass

from trainers.config import Config
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class CentrePatchesConfig(Config):
    method = "centre_patches"
    revision = 1
    can_classify = True
    has_own_weights = False
    is_control = True
    explains_by = "patches"

    spread: float = option(
        1.0, "distance between the patches, where 1 is edge to edge", least=0, most=1, omitted_at=1
    )


CONFIG = CentrePatchesConfig
