"""Choosing and describing the device. Run as a module, it prints a `Machine` as JSON."""

import json
import os
import platform
from dataclasses import asdict
from pathlib import Path

import torch

from trainers.common.words import say
from trainers.device.cuda_check import cuda_fault, use_built_in_kernels
from trainers.device.survey import Machine, without_the_gpu
from trainers.errors import Refusal


def accelerators() -> dict[str, int]:
    """How many of each kind can be used."""
    cards = torch.cuda.device_count()
    usable = cards if cards and not cuda_fault() else 0
    return {"cuda": usable, "mps": int(torch.backends.mps.is_available())}


def _cpu_has_bfloat16() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):
        features = [name for name, has in torch.cpu.get_capabilities().items() if has]
    else:
        features = _cpu_info("flags").split()
    return bool({"avx512_bf16", "amx_bf16"} & set(features))


def fast_at_bfloat16() -> list[str]:
    """The kinds of device here that have its arithmetic. Others emulate it, slowly."""
    native = {
        "cpu": _cpu_has_bfloat16(),
        "cuda": accelerators()["cuda"] and torch.cuda.is_bf16_supported(False),
    }
    return [kind for kind in native if native[kind]]


def choose_device(name: str, cuda: bool = True) -> torch.device:
    """`cuda` is False for a worker that was allotted no GPU, though it may see one."""
    present = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if cuda and name in ("auto", "cuda") and torch.cuda.device_count():
        if not (fault := cuda_fault()):
            use_built_in_kernels()
            # Older releases of PyTorch need it for determinism, before cuBLAS is first used.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            present.insert(0, "cuda")
        elif name == "cuda":
            raise Refusal(f"device=cuda, but {fault}")
        else:
            say(without_the_gpu(fault))
    if name not in ("auto", *present):
        raise Refusal(f"device={name}, but PyTorch finds only: {', '.join(present)}. Use auto.")
    # Otherwise convolutions on recent NVIDIA cards use TF32, and the recorded precision is untrue.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(present[0] if name == "auto" else name)


def _cpu_info(field: str) -> str:
    """Empty except on Linux."""
    file = Path("/proc/cpuinfo")
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return next((x.partition(":")[2].strip() for x in lines if x.startswith(field)), "")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = _cpu_info("model name") or platform.processor() or platform.machine()
    if device.type == "mps":
        return f"Apple GPU ({name})"
    threads = torch.get_num_threads()
    return f"{name} CPU, {threads} thread{'s' * (threads > 1)}"


def this_machine() -> Machine:
    """One card that cannot be used rules out all, since Ray could give a trial any of them."""
    cards = range(torch.cuda.device_count())
    fault = next(filter(None, map(cuda_fault, cards)), "")
    if fault and len(cards) > 1:
        fault += " CUDA_VISIBLE_DEVICES leaves a card out."
    sizes = [] if fault else [torch.cuda.get_device_properties(n).total_memory for n in cards]
    return Machine(
        len(sizes), accelerators()["mps"], fast_at_bfloat16(), min(sizes, default=0), fault
    )


if __name__ == "__main__":
    print(json.dumps(asdict(this_machine())))
