from dataclasses import dataclass

from trainers.config import DistanceFreeConfig


@dataclass(frozen=True, kw_only=True)
class RelationNetConfig(DistanceFreeConfig):
    method = "relationnet"
    revision = 1

    def unread(self) -> set[str]:
        return super().unread() | {"label_smoothing"}


CONFIG = RelationNetConfig
