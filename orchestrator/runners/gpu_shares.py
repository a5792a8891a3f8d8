"""How many trials share a GPU: as many as its memory holds, once every card has work."""

from dataclasses import replace
from math import inf

from orchestrator.compute.allotment import Allotment
from orchestrator.compute.nodes import NODE_LABEL
from orchestrator.runners.jobs import Job
from orchestrator.runners.remote_data import catalog_for
from trainers.common.words import say
from trainers.config import Config
from trainers.storage.identity import Evaluation
from trainers.training.pace import cost_key

# Halves, so that unlike shares still fill a card.
SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
# Beside the tensors lie CUDA's context, cuDNN's workspace and the allocator's slack.
CONTEXT_BYTES, SLACK = 0.8e9, 1.3


def _kind(config: Config) -> tuple[object, ...]:
    # Whether a step may be replayed also depends on the last two.
    return cost_key(config), config.dataset, config.steps, config.timed


def _stages(job: Job) -> dict[tuple[object, ...], Evaluation]:
    """One for each kind of step, on each data set."""
    trials = (trial for each in job.evaluations for trial in each.trial.chain)
    return {_kind(x.config): Evaluation(x.config, x.fingerprint) for x in trials}


def _needed_bytes(job: Job, card_bytes: float) -> list[float]:
    """For each evaluation's last stage. Infinite where it cannot be worked out."""
    from trainers.data.gpu_cache import MOST_SHARE
    from trainers.data.preprocessing import Preprocessing
    from trainers.training.memory_probe import memory_of

    def needed(stage: Evaluation) -> float:
        catalog = catalog_for(stage, job)
        images = catalog.size * 3 * Preprocessing.for_trial(stage.config).side ** 2
        try:
            eager, replayed = memory_of(stage.config, catalog)
        except Exception:
            # A plugin or a pretrained encoder may read a value, which the probe's tensors lack.
            return inf
        # A replay is first rehearsed by a second process, which has a context of its own.
        beside = SLACK * eager if replayed is None else CONTEXT_BYTES + SLACK * replayed
        return CONTEXT_BYTES + beside + images * (images <= MOST_SHARE * card_bytes)

    return list(map(needed, job.evaluations))


def least_share(allotment: Allotment, job_count: int) -> float:
    """Ray fills one card before the next, so a smaller share would leave cards idle."""
    nodes, cpus = allotment.nodes, allotment.resources["cpu"]
    for_every_card = sum(node.gpus for node in nodes) / job_count
    for_every_cpu = min(node.gpus / (node.cpus // cpus) for node in nodes)
    return max([SHARES[0], *(x for x in SHARES if x <= max(for_every_card, for_every_cpu))])


def pack(jobs: list[Job], allotment: Allotment, count: int) -> tuple[list[Job], Allotment]:
    """Gives each job its GPUs and its lender. `count` is how many like them will run."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    jobs = [replace(job, gpus=allotment.resources["gpu"], lender=here) for job in jobs]
    if not (card := allotment.card_to_share):
        return jobs, allotment
    kinds = {key: stage for job in jobs for key, stage in _stages(job).items()}
    # In a worker, so that the driver loads no torch.
    probe = ray.remote(num_cpus=0, max_calls=1, label_selector={NODE_LABEL: here})(_needed_bytes)
    sizes = ray.get(probe.remote(replace(jobs[0], evaluations=list(kinds.values())), card))
    needed, least = dict(zip(kinds, sizes, strict=True)), least_share(allotment, count)

    def share(job: Job) -> float:
        most = max(needed[key] for key in _stages(job))
        return next((each for each in SHARES if each >= max(least, most / card)), 1.0)

    jobs = [replace(job, gpus=share(job)) for job in jobs]
    allotment = allotment.sharing(min(job.gpus for job in jobs))
    if known := [each for each in sizes if each < inf]:
        say(f"The largest trial needs about {max(known) / 1e9:.1f} GB of a GPU's {card / 1e9:.1f}.")
    if inf in sizes:
        say("Some trials' memory could not be worked out, so each of them takes a whole GPU.")
    return jobs, allotment


def with_a_larger_share(job: Job) -> Job:
    larger = min(1.0, 2 * job.gpus)
    say(f"A trial ran out of memory on {job.gpus:g} of a GPU, and will go on with {larger:g}.")
    return replace(job, gpus=larger)
