"""The hours that a plan still needs, from probes run as its trials would be."""

from dataclasses import dataclass, replace

from orchestrator.compute.allotment import Allotment
from orchestrator.compute.launch import Launch
from orchestrator.execution.backlog import Backlog
from orchestrator.planning.plan import Plan, trials_of
from orchestrator.runners.jobs import Job
from trainers.common.words import counted, say
from trainers.config import Config
from trainers.errors import Refusal
from trainers.storage.identity import Evaluation, families
from trainers.storage.trial_folders import Storage
from trainers.training.pace import Pace, cost_key


def _probe(job: Job) -> Pace:
    from orchestrator.runners.worker import make_trainer
    from trainers.training.out_of_memory import advice_on_memory
    from trainers.training.pace_probe import measure

    (evaluation,) = job.evaluations
    trainer = make_trainer(evaluation, job)
    with advice_on_memory(evaluation.config, trainer.device):
        return measure(evaluation.config, trainer.catalog, trainer.device)


def _run_probes(jobs: list[Job], allotment: Allotment) -> list[Pace]:
    import ray

    cpus, gpus = allotment.resources["cpu"], allotment.resources["gpu"]
    here = ray.get_runtime_context().get_node_id()
    task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=0)(_probe)
    started: list[ray.ObjectRef[Pace]] = []

    def await_done(count: int) -> None:
        patience = max(1, 60 * allotment.limits.wait_minutes)
        while count > 0 and len(ray.wait(started, num_returns=count, timeout=patience)[0]) < count:
            if not allotment.has_a_node_up():
                raise allotment.limits.no_workers()

    for job in jobs:
        await_done(len(started) - allotment.at_once() + 1)
        started.append(task.remote(replace(job, gpus=gpus, lender=here)))
    await_done(len(started))
    try:
        return ray.get(started)
    except ray.exceptions.RayError as error:
        reason = str(error).strip().splitlines()[-1]
        raise Refusal(f"A probe failed, as its trial would: {reason}") from error


@dataclass(frozen=True)
class Forecast:
    plan: Plan
    backlog: Backlog
    paces: dict[str, Pace]
    allotment: Allotment

    def seconds(self, evaluations: list[Evaluation]) -> float:
        """Wall time, were only these run."""
        waiting = {e.id for e in self.backlog.to_score} | {t.id for t in self.backlog.to_train}
        evaluations = [each for each in evaluations if each.id in waiting]
        family = families(each.trial for each in evaluations)
        jobs: dict[str, dict[str, float]] = {"no": {}, "yes": {}}

        def add(root: str, config: Config, training: bool) -> None:
            pace, catalog = self.paces[cost_key(config)], self.plan.catalogs[config.tested_dataset]
            seconds = (pace.training_seconds if training else pace.test_seconds)(config, catalog)
            jobs[config.timed][root] = jobs[config.timed].get(root, 0) + seconds

        for trial in (each for each in trials_of(evaluations) if each.id in waiting):
            add(family[trial.id], trial.config, training=True)
        for each in evaluations:
            add(family[each.trial.id], each.config, training=False)
        shares = {"no": self.allotment, "yes": self.allotment.whole_node()}
        return sum(
            max([sum(work.values()) / shares[timed].at_once(), *work.values()])
            for timed, work in jobs.items()
        )


def forecast(plan: Plan, backlog: Backlog, storage: Storage, launch: Launch) -> Forecast:
    stages = [Evaluation(trial.config, trial.fingerprint) for trial in backlog.to_train]
    kinds = {cost_key(each.config): each for each in (*stages, *backlog.to_score)}
    jobs = [Job([each], plan.data, storage, launch.cpus) for each in kinds.values()]
    with launch.ray(plan.catalogs, [each.config for each in kinds.values()]) as allotment:
        say(f"Timing {counted(len(jobs), 'kind')} of trial, {allotment.at_once()} at once.")
        paces = dict(zip(kinds, _run_probes(jobs, allotment), strict=True))
    return Forecast(plan, backlog, paces, allotment)
