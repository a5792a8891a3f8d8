"""A stand-in for a GPU: it holds real values, and refuses what CUDA would refuse.

Its tensors are on PyTorch's meta device, and each of their storages has a twin on the CPU that
does the arithmetic.
"""

import re
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode

from trainers.device.graphs import RECORDERS
from trainers.device.stand_in_graphs import StandInRecorder, Tape
from trainers.device.torch_internals import (
    TorchDispatchMode,
    fused_optimisers_on,
    tree_leaves,
    tree_map_only,
)
from trainers.device.transfer import constant

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
COPIES = {"_to_copy", "copy_"}
# These take their indices from the host too, at the price of a wait.
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
READS_BACK = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# From the list in the documentation of torch.use_deterministic_algorithms.
NO_DETERMINISTIC_KERNEL = re.compile(
    r"(_?adaptive_(avg|max)_pool.d|avg_pool3d|fractional_max_pool.d|grid_sampler_.d|_ctc_loss"
    r"|reflection_pad.d|_?upsample_(bi|tri)?(linear|cubic).d(_aa)?)_backward"
    r"|max_unpool.d|nll_loss2d_forward|histc|put_?"
)


class WrongDevice(RuntimeError):
    pass


def _view(storage: UntypedStorage, like: Tensor) -> Tensor:
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class StandIn(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # The operations for which the host would have waited for the GPU.
        self.waits: list[str] = []
        # While a step is being recorded.
        self.tape: Tape | None = None
        self._twins: dict[int, UntypedStorage] = {}

    def _twin(self, tensor: Tensor) -> Tensor:
        if not tensor.is_meta:
            return tensor
        if (storage := self._twins.get(id(tensor.untyped_storage()))) is None:
            raise WrongDevice("This tensor was made outside the stand-in, and has no values.")
        return _view(storage, tensor)

    def _hold(self, values: UntypedStorage) -> UntypedStorage:
        storage = UntypedStorage(values.nbytes(), device=DEVICE)
        self._twins[id(storage)] = values
        weakref.finalize(storage, self._twins.pop, id(storage))
        return storage

    def _check(self, func: Any, args: Any, kwargs: Any, arrives: bool) -> None:
        name, given = func.overloadpacket.__name__, tree_leaves((args, kwargs))
        # CUDA takes a single number from the host as it takes a Python one.
        on_host = [x for x in given if isinstance(x, Tensor) and x.is_cpu and x.dim()]
        if name in COPIES:
            source = args[name == "copy_"]
            queued = kwargs.get("non_blocking") or args[2:] == (True,)
            waits = source.is_meta != arrives and not (arrives and queued)
        elif name in INDEXING:
            indices = [each for each in args[1] if each is not None]
            if not args[0].is_meta:
                raise WrongDevice(f"{name}: a CPU tensor is indexed from the device.")
            waits = bool(on_host) or any(each.dtype == torch.bool for each in indices)
        elif on_host or any(isinstance(each, torch.Generator) for each in given):
            raise WrongDevice(f"{name}: expected all tensors to be on the same device.")
        else:
            known_size = kwargs.get("output_size") is not None
            waits = bool(READS_BACK & set(func.tags)) and not known_size
            waits |= name == "_linalg_check_errors"
        self.waits += [name] * waits
        if self.tape and (waits or (name in COPIES and source.is_meta != arrives)):
            sends = arrives and (name in COPIES or bool(on_host))
            fault = "copies from the host" if sends else "makes the host wait for a value"
            self.tape.faults.append(f"{name} {fault}")
        strict = torch.get_deterministic_debug_mode() == 2
        if strict and NO_DETERMINISTIC_KERNEL.fullmatch(name):
            raise RuntimeError(f"{name} does not have a deterministic implementation")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if kwargs.get("device") != DEVICE and not any(each.is_meta for each in tensors):
            if self.tape and torch.Tag.nondeterministic_seeded in func.tags:
                self.tape.faults.append(f"{func.overloadpacket.__name__} draws on the host")
            return func(*args, **kwargs)
        arrives = kwargs.get("device") in (None, DEVICE)
        arrives &= func is not torch.ops.aten.copy_.default or args[0].is_meta
        self._check(func, args, kwargs, arrives)
        twins = {id(each): self._twin(each) for each in tensors}
        real_args, real_kwargs = tree_map_only(Tensor, lambda x: twins[id(x)], (args, kwargs))
        real_kwargs |= {"device": CPU} if "device" in kwargs else {}
        if self.tape:
            self.tape.reads((each, twins[id(each)]) for each in tensors if each.is_meta)
        result = func(*real_args, **real_kwargs)
        if self.tape:
            self.tape.add(func, real_args, real_kwargs, result)
        originals = {id(twins[id(each)]): each for each in tensors}
        storages = {id(twins[id(x)].untyped_storage()): x.untyped_storage() for x in tensors}

        def back(value: Tensor) -> Tensor:
            if (changed := originals.get(id(value))) is not None:
                if changed.shape != value.shape or changed.stride() != value.stride():
                    changed.as_strided_(value.shape, value.stride(), value.storage_offset())
                return changed
            if not arrives:
                return value
            values = value.untyped_storage()
            if id(values) not in storages:
                storages[id(values)] = self._hold(values)
            return _view(storages[id(values)], value)

        return tree_map_only(Tensor, back, result)


def _as_index(each: object) -> object:
    return torch.as_tensor(each) if isinstance(each, list | np.ndarray) and len(each) else each


class _FromPython(TorchFunctionMode):
    """Python's numbers would go to the meta device without an operation, and so be lost."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == DEVICE.type:
            return func(*args, **kwargs | {"device": None}).to(DEVICE)
        if func is Tensor.new_tensor and args[0].is_meta:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if func in (Tensor.__getitem__, Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = (args[0], tuple(map(_as_index, index)), *args[2:])
        return func(*args, **kwargs)


@contextmanager
def stand_in() -> Iterator[StandIn]:
    """Within the block, `DEVICE` behaves as a GPU."""
    constant.cache_clear()
    try:
        with (
            warnings.catch_warnings(),
            fused_optimisers_on(DEVICE.type),
            _FromPython(),
            StandIn() as device,
        ):
            RECORDERS[DEVICE.type] = lambda: StandInRecorder(device)
            # True of the meta device, but here such a copy does carry its values.
            warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
            yield device
    finally:
        RECORDERS.pop(DEVICE.type, None)
        constant.cache_clear()
