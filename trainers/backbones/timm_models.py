"""Finding a timm model by its name, and how its makers meant it to be used."""

import textwrap
from pathlib import Path
from typing import Any

from trainers.config.encoder import DEFAULT_ENCODER, TIMM
from trainers.errors import Refusal
from trainers.options import Value

# timm lists 518, at which DINOv2 only ended its training, and a photo takes seven times as long.
DINOV2_SIZE = 224
LONGEST_CAUSE = 600


def _timm() -> Any:
    try:
        import timm
    except ImportError as error:
        raise Refusal("A pretrained encoder needs timm. Run: pip install timm") from error
    return timm


def _tagged(name: str) -> str:
    """With the tag of its weights, which is timm's default where `name` has none."""
    timm, architecture = _timm(), name.partition(".")[0]
    if not timm.is_model(architecture) or not (tags := timm.list_pretrained(f"{architecture}.*")):
        raise Refusal(f"timm has no pretrained {name!r}. Try {TIMM}{DEFAULT_ENCODER}.")
    if name == architecture:
        return f"{name}.{timm.get_pretrained_cfg(name).tag}"
    if name not in tags:
        raise Refusal(f"timm has no pretrained {name!r}. Try {TIMM}{tags[0]}.")
    return name


def full_name(name: str) -> str:
    """With its tag, and as the architecture that those weights were trained in."""
    tagged = _tagged(name)
    # timm lists some CLIP weights under two activations, of which this is their own.
    native = tagged.replace("_clip_", "_clip_quickgelu_")
    return native if _timm().list_pretrained(native) else tagged


def _settings(name: str) -> Any:
    # Without its tag a name could mean other weights after an upgrade, under the same trial id.
    if (tagged := _tagged(name)) != name:
        raise Refusal(f"Name the weights too, such as {TIMM}{tagged}.")
    return _timm().get_pretrained_cfg(name)


def makers_options(name: str) -> dict[str, Value]:
    settings = _settings(name)
    return {
        "image_size": DINOV2_SIZE if "dinov2" in name else settings.input_size[-1],
        "resampling": "bilinear" if settings.interpolation == "bilinear" else "bicubic",
        "view": "whole",
        "pooling": "own",
    }


def has_tokens(name: str) -> bool:
    """Whether it is a plain vision transformer, each of whose tokens starts as one square."""
    return bool(_timm().models.is_model_in_modules(name, ["vision_transformer", "deit"]))


def can_hide_tokens(name: str) -> bool:
    """As `has_tokens`, or one that also gives each block its tokens' places, as DINOv3 does."""
    return has_tokens(name) or bool(_timm().models.is_model_in_modules(name, ["eva"]))


def create(name: str, shape: tuple[int, int], pretrained: bool, file: Path | None = None) -> Any:
    """For images of that height and width. `file` holds the weights, in place of a download."""
    given: dict[str, Any] = {"pretrained_cfg_overlay": {"file": str(file)}} if file else {}
    if _settings(name).fixed_input_size:
        given["img_size"] = shape[0] if shape[0] == shape[1] else shape
    if shape[0] != shape[1] and can_hide_tokens(name):
        # A strip's sides are seldom multiples of a token's.
        given |= {"dynamic_img_size": True, "dynamic_img_pad": True}
    try:
        return _timm().create_model(name, pretrained, num_classes=0, **given)
    except Exception as error:
        # The hub gives its reason, such as a licence to accept, after the first line.
        cause = textwrap.shorten(str(error), LONGEST_CAUSE)
        source = f" from {file}" if file else ""
        raise Refusal(f"Cannot load {TIMM}{name}{source}: {cause}") from error
