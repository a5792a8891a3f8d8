"""Compiling kernels.c for this processor, and calling it."""

import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from torch import Tensor

from trainers.errors import Refusal

FLAGS = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]


class Shape(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("images", "rows", "columns")]


def shape_of(maps: Tensor) -> Shape:
    return Shape(*maps.shape[:3])


@cache
def compiled() -> ctypes.CDLL:
    """It takes a second, so each process compiles its own and no file can be for another CPU."""
    if not shutil.which("cc"):
        raise Refusal("kernels=fused needs a C compiler, cc. Install one, or leave kernels out.")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = ["cc", *FLAGS, str(Path(__file__).with_name("kernels.c")), "-o", str(library)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise Refusal(f"cc could not compile kernels=fused. Leave kernels out.\n{done.stderr}")
        return ctypes.CDLL(str(library))


def call(kernel: str, *arguments: Shape | Tensor | int) -> None:
    def passed(value: Shape | Tensor | int) -> object:
        if isinstance(value, Tensor):
            assert value.is_contiguous()
            return ctypes.c_void_p(value.data_ptr())
        return ctypes.c_long(value) if isinstance(value, int) else value

    getattr(compiled(), kernel)(*map(passed, arguments))
