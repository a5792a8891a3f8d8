from dataclasses import dataclass

from trainers.config import Config


@dataclass(frozen=True, kw_only=True)
class RandomPatchesConfig(Config):
    method = "random_patches"
    revision = 1
    can_classify = True
    has_own_weights = False
    is_control = True
    explains_by = "patches"


CONFIG = RandomPatchesConfig
