"""Asking after a pretrained encoder in another process, so that a sweep's driver loads no torch."""

import json
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from typing import Any, NamedTuple

from trainers.common.cache import Entry
from trainers.common.digests import digest
from trainers.config.encoder import TIMM
from trainers.errors import Refusal
from trainers.options import Value


class EncoderFacts(NamedTuple):
    # Those with which it is used as its makers meant.
    options: dict[str, Value]
    has_tokens: bool
    # As the architecture that its weights were trained in.
    backbone: str


def _ask(*arguments: str) -> Any:
    # A process that has timm already has nothing to save by starting another.
    if "timm" in sys.modules:
        said = json.dumps(_answer(*arguments))
    else:
        command = [sys.executable, "-m", __name__, *arguments]
        said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    if isinstance(answer := json.loads(said.splitlines()[-1]), str):
        raise Refusal(answer)
    return answer


def _remembered(*question: str) -> Any:
    release = [each.version for each in distributions(name="timm")]
    entry = Entry("encoders", digest([question, release, EncoderFacts._fields]))
    return entry.value(lambda: _ask(*question))


@cache
def encoder_facts(backbone: str) -> EncoderFacts:
    return EncoderFacts(*_remembered("facts", backbone))


@cache
def block_count(backbone: str) -> int:
    return int(_remembered("blocks", backbone)[0])


def require_encoder(backbone: str, image_size: int) -> None:
    """Fetches a timm encoder, or refuses it. A plugin fetches its own."""
    if backbone.startswith(TIMM):
        _ask("fetch", backbone, str(image_size))


def _answer(question: str, backbone: str, image_size: str = "") -> tuple[object, ...] | str:
    from trainers.backbones.pretrained import blocks_of, fetch_weights
    from trainers.backbones.timm_models import can_hide_tokens, full_name, makers_options

    name = backbone.removeprefix(TIMM)
    try:
        if question == "blocks":
            return (blocks_of(name),)
        if question == "fetch":
            fetch_weights(backbone, int(image_size))
        return EncoderFacts(makers_options(name), can_hide_tokens(name), TIMM + full_name(name))
    except Refusal as refusal:
        return str(refusal)


if __name__ == "__main__":
    print(json.dumps(_answer(*sys.argv[1:])))
