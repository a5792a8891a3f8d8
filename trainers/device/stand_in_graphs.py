"""CUDA graphs for the stand-in device: it records the operations, and replays them without Python.

It refuses what CUDA would, and also what CUDA would take and then replay wrongly.
"""

import weakref
from collections.abc import Callable, Hashable, Iterable
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, UntypedStorage

from trainers.device.graphs import NotCapturable, Terms, Work
from trainers.device.torch_internals import tree_leaves

# All that a graph fixes of an operation: its name, its arguments, and the addresses among them.
Signature = tuple[str, list[object], list[int]]


class Operation(NamedTuple):
    """On the CPU twins, whose storages serve as addresses."""

    func: Any
    args: Any
    kwargs: Any
    # By their places among its results, those that are not views of what it was given.
    made: dict[int, Tensor]


def _bytes(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(storage)


class Tape:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.faults: list[str] = []
        self.signatures: list[Signature] = []
        self._made: dict[int, UntypedStorage] = {}
        # What was there before: its storage on the device, its twin, and the twin's first values.
        self._found: dict[int, tuple[weakref.ref[UntypedStorage], UntypedStorage, Tensor]] = {}

    def reads(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Before an operation, with each tensor of the device and its twin."""
        for tensor, twin in pairs:
            storage = twin.untyped_storage()
            if id(storage) not in self._made and id(storage) not in self._found:
                held = weakref.ref(tensor.untyped_storage())
                self._found[id(storage)] = held, storage, _bytes(storage).clone()

    def _describe(self, given: object) -> object:
        if not isinstance(given, Tensor):
            return repr(given)
        address = id(given.untyped_storage())
        if address in self._made or address in self._found:
            return tuple(given.shape), given.stride(), given.storage_offset(), given.dtype
        # A number that the host holds in a tensor.
        return repr(given.tolist())

    def add(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        given = tree_leaves((args, kwargs))
        addresses = [id(x.untyped_storage()) for x in given if isinstance(x, Tensor)]
        made = {
            place: each
            for place, each in enumerate(tree_leaves(result))
            if isinstance(each, Tensor) and id(each.untyped_storage()) not in addresses
        }
        self._made |= {id(x.untyped_storage()): x.untyped_storage() for x in made.values()}
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            self.operations.append(Operation(func, args, kwargs, made))
            found = [each for each in addresses if each in self._found]
            self.signatures.append((str(func), [*map(self._describe, given)], found))

    def difference(self, earlier: "Tape") -> str:
        nothing: Signature = ("nothing", [], [])
        for old, new in zip_longest(earlier.signatures, self.signatures, fillvalue=nothing):
            if old[0] != new[0]:
                return f"its operations change: {old[0]} became {new[0]}"
            for was, now in zip_longest(old[1], new[1]):
                if was != now:
                    what = "a number from the host" if isinstance(now, str) else "a shape"
                    return f"{what} changes in {new[0]}: {was} became {now}"
            if old[2] != new[2]:
                return f"an address changes in {new[0]}"
        return ""

    def undo(self) -> None:
        """Capturing does no work, so the results are not there yet."""
        for _, storage, values in self._found.values():
            _bytes(storage).copy_(values)
        for storage in self._made.values():
            _bytes(storage).fill_(255)

    def replay(self) -> None:
        if any(held() is None for held, _, _ in self._found.values()):
            raise NotCapturable("an address changes: a tensor that the graph reads was freed")
        for func, args, kwargs, made in self.operations:
            results = tree_leaves(func(*args, **kwargs))
            for place, target in made.items():
                target.untyped_storage().copy_(results[place].untyped_storage())


class Taping(Protocol):
    tape: Tape | None


class StandInRecorder:
    def __init__(self, device: Taping) -> None:
        self._device = device
        self._latest: dict[Hashable, Tape] = {}

    def _taped(self, work: Work) -> tuple[Tape, Terms]:
        self._device.tape = tape = Tape()
        try:
            return tape, work()
        finally:
            self._device.tape = None

    def warm_up(self, key: Hashable, work: Work) -> Terms:
        self._latest[key], terms = self._taped(work)
        return terms

    def capture(self, key: Hashable, work: Work) -> tuple[Callable[[], None], Terms]:
        # The CPU's generator serves as the device's, which a replay reads afresh.
        with torch.random.fork_rng([]):
            tape, terms = self._taped(work)
        if fault := next(iter(tape.faults), "") or tape.difference(self._latest.pop(key)):
            raise NotCapturable(fault)
        tape.undo()
        return tape.replay, terms
