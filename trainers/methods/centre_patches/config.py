from dataclasses import dataclass

from trainers.config import Config


@dataclass(frozen=True, kw_only=True)
class CentrePatchesConfig(Config):
    method = "centre_patches"
    revision = 1
    can_classify = True
    explains_by = "patches"


CONFIG = CentrePatchesConfig
