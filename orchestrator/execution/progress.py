"""Progress for a person: trials done and running, and the time left."""

import time
from collections import defaultdict
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.text import Text

from orchestrator.compute.deadlines import Limits
from trainers.common.words import counted, duration
from trainers.storage.identity import Trial, families

SECONDS_BETWEEN_LOG_LINES = 30
MAX_RUNNING_SHOWN = 8


@dataclass
class _Seen:
    first_step: int
    first_time: float
    step: int
    time: float


class Progress:
    """A live display on a terminal, and a line now and then in a log."""

    def __init__(
        self, trials: list[Trial], names: dict[str, str], console: Console, limits: Limits
    ) -> None:
        self.limits = limits
        self.open = {trial.id: trial for trial in trials}
        self.trials = dict(self.open)
        self.family_of = families(self.trials.values())
        self.names = names
        self.console = console
        self.failed = 0
        self.most_at_once = 1
        self.seen: dict[str, _Seen] = {}
        self.live = Live(console=console, transient=True, auto_refresh=False)
        self.logged_at = time.monotonic()

    def advance(self, trial_id: str, step: int) -> None:
        now = time.monotonic()
        seen = self.seen.get(trial_id)
        if seen and seen.step:
            seen.step, seen.time = step, now
        else:
            # The pace counts from the first point: before it lie set-up and any resumed steps.
            self.seen[trial_id] = _Seen(step, now, step, now)
        self.most_at_once = max(self.most_at_once, len(self.running()))
        if self.console.is_terminal:
            self._redraw()
        elif now - self.logged_at > SECONDS_BETWEEN_LOG_LINES:
            self._log(self.status())

    def end(self, trial_id: str, outcome: str, failed: bool = False) -> None:
        if self.open.pop(trial_id, None):
            self.failed += failed
            place = f"[{len(self.trials) - len(self.open)}/{len(self.trials)}]"
            self._log(f"{place} {self.names[trial_id]}: {outcome}")
            self._redraw()

    def running(self) -> list[str]:
        return [trial_id for trial_id in self.seen if trial_id in self.open]

    def status(self) -> str:
        done = len(self.trials) - len(self.open) - self.failed
        failed = f"{self.failed} failed, " if self.failed else ""
        left = self.seconds_left()
        estimate = "timing the first steps" if left is None else f"about {duration(left)} left"
        total = counted(len(self.trials), "trial")
        counts = f"{done} of {total} done, {failed}{len(self.running())} running"
        return ", ".join([counts, estimate, *self.limits.left()])

    def seconds_left(self) -> float | None:
        """Each trial at the pace seen for its kind, or for all kinds until one of its own runs."""

        def kind(trial: Trial) -> tuple[object, ...]:
            config = trial.config
            return config.method, config.backbone, config.image_size, config.shots

        paces = defaultdict(list)
        for trial_id, seen in self.seen.items():
            if seen.step > seen.first_step:
                pace = (seen.time - seen.first_time) / (seen.step - seen.first_step)
                paces[kind(self.trials[trial_id])].append(pace)
        if not paces:
            return None
        every_pace = [pace for each in paces.values() for pace in each]
        by_family: dict[str, float] = defaultdict(float)
        for trial in self.open.values():
            steps = trial.config.steps - (self.seen[trial.id].step if trial.id in self.seen else 0)
            known = paces.get(kind(trial), every_pace)
            by_family[self.family_of[trial.id]] += steps * sum(known) / len(known)
        work = list(by_family.values())
        return max([sum(work) / self.most_at_once, *work])

    def _log(self, line: str) -> None:
        self.console.print(Text(line), soft_wrap=True)
        self.logged_at = time.monotonic()

    def _redraw(self) -> None:
        lines = [
            f"{self.seen[each].step / (self.open[each].config.steps or 1):6.0%} {self.names[each]}"
            for each in self.running()[:MAX_RUNNING_SHOWN]
        ]
        if self.console.is_terminal:
            self.live.update(Text("\n".join([self.status(), *lines])), refresh=True)
