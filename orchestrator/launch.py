"""Getting the data and Ray ready for some configs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from orchestrator import cluster
from orchestrator.limits import Limits
from orchestrator.plan import Plan
from orchestrator.progress import say
from trainers.config import Config
from trainers.data.cache import decoded
from trainers.machine import EMULATED, require_encoder, survey


@dataclass(frozen=True)
class Launch:
    """Where trials run, and what each takes."""

    address: str | None
    cpus: int
    gpus: float | None
    limits: Limits = field(default_factory=Limits)

    @contextmanager
    def ray(self, plan: Plan, configs: Sequence[Config]) -> Iterator[cluster.Allotment]:
        request = cluster.Request(self.cpus, self.gpus, frozenset(c.device for c in configs))
        place = cluster.locate(self.address, request)
        devices = {"cpu" if self.gpus == 0 else c.device for c in configs if c.in_bfloat16}
        if isinstance(place, cluster.Node) and "float32" in map(survey().best_precision, devices):
            say(EMULATED)
        for encoder, size in {(c.backbone, c.image_size) for c in configs if c.pretrained}:
            say(f"Fetching {encoder}.")
            require_encoder(encoder, size)
        for name, size in dict.fromkeys((config.dataset, config.image_size) for config in configs):
            say(f"Preparing {name} at {size} px.")
            decoded(plan.catalogs[name], size)
        say(f"Joining Ray at {self.address}." if self.address else "Starting Ray on this machine.")
        with cluster.connect(place, request, self.limits) as allotment:
            yield allotment
