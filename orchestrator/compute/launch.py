"""Getting the data and Ray ready for some configs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from orchestrator.compute import cluster
from orchestrator.compute.allotment import Allotment, Request
from orchestrator.compute.deadlines import Limits
from orchestrator.compute.nodes import Node
from trainers.common.words import say
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.decoded import decoded
from trainers.data.preprocessing import Preprocessing
from trainers.device.survey import EMULATED, survey
from trainers.errors import Refusal
from trainers.training.encoder_facts import require_encoder


def prepare(catalogs: Mapping[str, Catalog], configs: Sequence[Config]) -> None:
    """Fetches their encoders and decodes their images, so that a fault shows before any trial."""
    for encoder, size in {(c.backbone, c.image_size) for c in configs if c.from_timm}:
        say(f"Fetching {encoder}.")
        require_encoder(encoder, size)
    forms = (
        (name, Preprocessing.for_trial(each)) for each in configs for name in each.every_dataset
    )
    for name, how in dict.fromkeys(forms):
        say(f"Preparing {name} at {how.size} px.")
        for notice in decoded(catalogs[name], how).review():
            say(notice)


@dataclass(frozen=True)
class Launch:
    """Where trials run, and what each takes."""

    address: str | None
    cpus: int
    gpus: float | None
    limits: Limits = field(default_factory=Limits)
    # Options for sbatch, if trials are Slurm jobs and there is no Ray.
    slurm: Mapping[str, str] | None = None

    @contextmanager
    def ray(
        self, catalogs: Mapping[str, Catalog], configs: Sequence[Config]
    ) -> Iterator[Allotment]:
        if self.slurm is not None:
            raise Refusal(
                "A search, and --estimate, need Ray, and so cannot use --slurm. Run the command "
                "itself as one Slurm job: docs/cluster.md shows how."
            )
        request = Request(self.cpus, self.gpus, frozenset(c.device for c in configs))
        place = cluster.locate(self.address, request)
        devices = {"cpu" if self.gpus == 0 else c.device for c in configs if c.in_bfloat16}
        if isinstance(place, Node) and any(
            survey().best_precision(x) == "float32" for x in devices
        ):
            say(EMULATED)
        prepare(catalogs, configs)
        with cluster.connect(place, request, self.limits) as allotment:
            yield allotment
