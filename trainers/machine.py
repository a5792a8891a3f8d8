"""What this machine has, asked of another process so that the caller need not keep torch."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from trainers.errors import Refusal

EMULATED = (
    "Warning: this hardware is not known to be fast at bfloat16, which may then be far slower "
    "than float32. precision=auto takes it only where it is."
)


@dataclass(frozen=True)
class Machine:
    cuda: int
    mps: int
    # The kinds of device that have bfloat16 arithmetic.
    bfloat16: list[str]

    def best_precision(self, device: str) -> str:
        if device == "auto":
            device = "cuda" if self.cuda else "mps" if self.mps else "cpu"
        return "bfloat16" if device in self.bfloat16 else "float32"


@cache
def survey() -> Machine:
    probe = subprocess.run(
        [sys.executable, "-m", "trainers.hardware"], stdout=subprocess.PIPE, text=True, check=True
    )
    return Machine(**json.loads(probe.stdout.splitlines()[-1]))


FETCHING = """
import sys
from trainers.backbones.pretrained import Refusal, fetch_weights
try:
    fetch_weights(sys.argv[1], int(sys.argv[2]))
except Refusal as refusal:
    print(refusal)
"""


def require_encoder(backbone: str, image_size: int) -> None:
    """Fetches a pretrained encoder, or refuses it."""
    command = [sys.executable, "-c", FETCHING, backbone, str(image_size)]
    if problem := subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout:
        raise Refusal(problem.strip())
