"""Making a GPU give the same numbers on every run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils.deterministic

# "meta" stands in for one.
GPUS = ("cuda", "meta")


@contextmanager
def deterministic(device: torch.device, strictly: bool = False) -> Iterator[None]:
    """An operation with no deterministic kernel warns, or with `strictly` raises RuntimeError.

    Training needs `strictly`: without it, attention keeps its nondeterministic backward pass.
    """
    if device.type not in GPUS:
        yield
        return
    memory: Any = torch.utils.deterministic
    mode = torch.get_deterministic_debug_mode()
    filled = memory.fill_uninitialized_memory
    # Unlike use_deterministic_algorithms, this does not import the compiler.
    torch.set_deterministic_debug_mode("error" if strictly else "warn")
    # It would add a kernel to most operations, for values that nothing reads.
    memory.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory = filled


def refused_operation(error: RuntimeError) -> str:
    """Empty unless PyTorch raised it for want of a deterministic kernel."""
    if "CUBLAS_WORKSPACE_CONFIG" in str(error):
        return "cuBLAS, which was started without CUBLAS_WORKSPACE_CONFIG"
    found = re.match(r"(.+?) does not have a deterministic implementation", str(error))
    return found[1] if found else ""
