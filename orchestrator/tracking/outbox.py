"""Writes to MLflow on a thread of their own, so that no outage or hang holds up a trial."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from orchestrator.stopping import Stopped, cause_of
from orchestrator.tracking.mlflow_store import MlflowStore
from trainers.common.words import say

PAUSE_SECONDS = 30
# How long a store may take to answer the simplest question, before it counts as hung.
PATIENCE_SECONDS = 30
# And one write, which may be stuck on its own connection.
LONGEST_WRITE_SECONDS = 600


class Outbox:
    """Until `close` returns, whatever the writes touch belongs to its thread."""

    def __init__(self, store: MlflowStore) -> None:
        self.store = store
        self._writes: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._closing, self._abandoned, self._warned = threading.Event(), False, False
        self._began_at = time.monotonic()
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def post(self, write: Callable[[], object]) -> None:
        self._writes.put(write)

    def _deliver(self) -> None:
        while (write := self._writes.get()) and not self._abandoned:
            while not self._is_settled(write):
                if self._closing.is_set():
                    return
                self._closing.wait(PAUSE_SECONDS)

    def _is_settled(self, write: Callable[[], object]) -> bool:
        self._began_at = time.monotonic()
        try:
            write()
        except Exception as error:
            if not self._warned:
                say(f"MLflow failed ({cause_of(error)}). Training goes on, and is recorded later.")
            self._warned = True
            # If it refuses only this one, that must not hold up the rest. The storage has it all.
            return self.store.answers()
        return True

    def _hangs(self) -> bool:
        if time.monotonic() - self._began_at > LONGEST_WRITE_SECONDS:
            return True
        probe = threading.Thread(target=self.store.answers, daemon=True)
        probe.start()
        probe.join(PATIENCE_SECONDS)
        return probe.is_alive()

    def close(self) -> None:
        """Waits for the writes that are left, for as long as the store answers."""
        self._writes.put(None)
        self._closing.set()
        try:
            self._thread.join(1)
            while self._thread.is_alive():
                if self._hangs():
                    raise Stopped("MLflow does not answer. The storage holds what has finished")
                self._thread.join(PATIENCE_SECONDS / 10)
        finally:
            self._abandoned = True
