"""The one way to see every operation, those of backward passes too.

PyTorch documents `TorchDispatchMode`, but keeps it and its helpers in private modules. Nor has it
a public way to run the fused optimisers on the device that stands in for a GPU.
"""

import sys
from contextlib import AbstractContextManager
from unittest import mock

from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["TorchDispatchMode", "fused_optimisers_on", "tree_leaves", "tree_map_only"]


def fused_optimisers_on(kind: str) -> AbstractContextManager[object]:
    # By its module, since torch.optim deletes that name.
    module = sys.modules["torch.optim.optimizer"]
    return mock.patch.object(module, "_get_fused_kernels_supported_devices", lambda: ["cpu", kind])
