"""Recording a GPU's work once, so that the host can start all of it again with one call."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Protocol

import torch
from torch import Tensor

Terms = dict[str, Tensor]
Work = Callable[[], Terms]
Inputs = Sequence[Tensor | None]
# The first makes the optimiser's state, the gradients and the libraries' handles. The second is
# as all later ones will be.
WARM_UPS = 2


class NotCapturable(RuntimeError):
    """A replay would not do what the step does."""


class Recorder(Protocol):
    def warm_up(self, key: Hashable, work: Work) -> Terms:
        """Does the work."""

    def capture(self, key: Hashable, work: Work) -> tuple[Callable[[], None], Terms]:
        """Does none of it. Returns a function that does, and the tensors which that fills."""


@cache
def _side_stream() -> "torch.cuda.Stream":
    """One for the process, since cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream()


class CudaRecorder:
    def __init__(self) -> None:
        # Its graphs keep nothing here between replays, so they can share it in any order.
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, key: Hashable, work: Work) -> Terms:
        usual, side = torch.cuda.current_stream(), _side_stream()
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            terms = work()
        usual.wait_stream(side)
        return terms

    def capture(self, key: Hashable, work: Work) -> tuple[Callable[[], None], Terms]:
        # An earlier trial's graph must not be destroyed in the middle of this capture.
        gc.collect()
        graph = torch.cuda.CUDAGraph()
        # By default, a CUDA call from any other thread of a worker would spoil the capture.
        with torch.cuda.graph(graph, self._pool, _side_stream(), "thread_local"):
            terms = work()
        return graph.replay, terms


# By kind of device. The stand-in adds its own.
RECORDERS: dict[str, Callable[[], Recorder]] = {"cuda": CudaRecorder}


class Graphs:
    """A graph for each kind of work and shape of its inputs, captured once it has warmed up."""

    def __init__(self, device: torch.device) -> None:
        self.replays = 0
        self._recorder = RECORDERS[device.type]()
        self._met: Counter[Hashable] = Counter()
        self._inputs: dict[Hashable, Inputs] = {}
        self._graphs: dict[Hashable, tuple[Callable[[], None], Terms]] = {}

    def run(self, kind: Hashable, work: Callable[[Inputs, bool], Terms], inputs: Inputs) -> Terms:
        """`work` gets copies of the inputs at fixed addresses, and whether it is being captured."""
        shapes = tuple(None if each is None else each.shape for each in inputs)
        if shapes not in self._inputs:
            self._inputs[shapes] = [None if x is None else torch.empty_like(x) for x in inputs]
        fixed, key = self._inputs[shapes], (kind, shapes)
        for target, given in zip(fixed, inputs, strict=True):
            if target is not None and given is not None:
                target.copy_(given)
        self._met[key] += 1
        if self._met[key] <= WARM_UPS:
            terms = self._recorder.warm_up(key, partial(work, fixed, False))
        else:
            if key not in self._graphs:
                self._graphs[key] = self._recorder.capture(key, partial(work, fixed, True))
            replay, terms = self._graphs[key]
            replay()
            self.replays += 1
        # The next replay overwrites them.
        return {name: value.clone() for name, value in terms.items()}
