"""A worker as a Slurm job. Its news goes to a file, which the driver reads as it grows."""

import json
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import submitit

from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.worker import run_job
from trainers.errors import Paused


@dataclass
class News:
    file: Path
    read_to: int = 0

    def send(self, event: Event) -> None:
        with self.file.open("a", encoding="utf-8") as stream:
            # On a line of its own, even after one that a kill has cut short.
            stream.write(f"\n{json.dumps(asdict(event))}\n")

    def fresh(self) -> list[Event]:
        events = []
        with suppress(FileNotFoundError), self.file.open("rb") as stream:
            stream.seek(self.read_to)
            whole, ending, _ = stream.read().rpartition(b"\n")
            self.read_to += len(whole + ending)
            for line in whole.splitlines():
                with suppress(ValueError):
                    events.append(Event(**json.loads(line)))
        return events


def _ending_if_it_fails(requeue: Callable[..., object]) -> Callable[..., None]:
    """submitit requeues from a signal handler, whose errors would pass for the trial's own."""

    def handler(*arguments: object) -> None:
        try:
            requeue(*arguments)
        except (subprocess.SubprocessError, OSError) as error:
            # The sweep sees a job that died, and submits it again.
            sys.exit(f"The job could not be requeued: {error}")

    return handler


@dataclass
class SlurmJob:
    job: Job
    news: Path

    def __call__(self) -> None:
        news = News(self.news)
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            if callable(requeue := signal.getsignal(number)):
                signal.signal(number, _ending_if_it_fails(requeue))
        try:
            run_job(self.job, news.send)
        except Paused:
            news.send(Event(self.job.evaluations[0].trial.id, paused=True))

    def checkpoint(self) -> submitit.helpers.DelayedSubmission | None:
        """Called before a time limit or a pre-emption. The trial's own checkpoint is the state."""
        # A timed trial saves none, and would start from nothing each time.
        return None if self.job.is_timed else submitit.helpers.DelayedSubmission(self)
