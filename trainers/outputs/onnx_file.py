"""A fitted model as one ONNX file, which goes from an image's bytes to its answer."""

import json
import logging
import math
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from trainers.common.files import atomic, require_writable
from trainers.common.words import say
from trainers.data.views import centre_views
from trainers.errors import Refusal
from trainers.fitting.fitted import Fitted
from trainers.models import read_model
from trainers.predictor import USUAL_FALSE_REJECTIONS, Predictor

ONNX_FORMAT = 1
PRODUCER = "explainable-fewshot"
OUTPUTS = ["label", "probabilities", "familiarity"]


def _filter(offsets: Tensor, resampling: str) -> Tensor:
    x = offsets.abs()
    if resampling == "bilinear":
        return (1 - x).clamp(min=0)
    near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
    return torch.where(x < 1, near, torch.where(x < 2, far, 0))


def _resized(pixels: Tensor, side: int, resampling: str) -> Tensor:
    """Along the last axis, as Pillow does it. ONNX's own Resize differs between runtimes."""
    places = torch.arange(pixels.shape[-1]) + 0.5
    scale = (places[-1] + 0.5) / side
    centres = (torch.arange(side) + 0.5) * scale
    weights = _filter((places[:, None] - centres) / scale.clamp(min=1), resampling)
    return (pixels @ (weights / weights.sum(dim=0))).round().clamp(0, 255)


class _Portable(nn.Module):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        self.learner, self.is_sound = fitted.learner, fitted.calibration.is_sound
        self.learner.config = replace(self.learner.config, precision="float32")
        self.classifier = fitted.classifier(torch.device("cpu"))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        learner, how = self.learner, self.learner.preprocessing
        narrowed = _resized(images.permute(0, 3, 1, 2).float(), how.side, how.resampling)
        square = _resized(narrowed.mT, how.side, how.resampling).permute(0, 3, 2, 1)
        views = centre_views(square, torch.zeros(1, 0, 2), how.size, how.mean, how.std)
        embedded = learner.encode(views.images)
        logits = self.classifier.shares(embedded).sum(dim=1)
        probabilities = logits.softmax(dim=-1) * (1 if self.is_sound else math.nan)
        return logits.argmax(dim=-1), probabilities, self.classifier.familiarity(embedded)


def _fitted(model: Path) -> Fitted:
    if not model.is_file() or "examples" in read_model(model):
        fitted = Predictor(model, device="cpu").fitted[None]
        if not fitted.learner.config.explains_by:
            return fitted
    raise Refusal(f"{model} is not a model of whole photos. Make one with fit, without --explain.")


def export_model(
    model: str | Path, out: str | Path | None = None, *, unknown: float | None = None
) -> Path:
    """Writes it beside the model, or to `out`. `unknown` is the rate of false rejections."""
    try:
        import onnx
        import onnxscript  # noqa: F401
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise Refusal(
            "Exporting needs ONNX. In the checkout, run: pip install '.[onnx]'"
        ) from error
    fitted, path = _fitted(Path(model)), Path(out or Path(model).with_suffix(".onnx"))
    require_writable(path.parent, "Choose another with --out.")
    if path.exists():
        producer = None
        with suppress(DecodeError, OSError):
            producer = onnx.load_model_from_string(path.read_bytes()).producer_name
        if producer != PRODUCER:
            raise Refusal(f"{path} exists, and export did not write it. Choose another with --out.")
    calibration, threshold = fitted.calibration, -math.inf
    rate = USUAL_FALSE_REJECTIONS if unknown is None else unknown
    if unknown is not None or rate * (len(calibration.familiarity) + 1) >= 1:
        threshold = calibration.threshold(rate)
    else:
        say("There are too few photos to answer unknown, so its threshold rejects none.")

    portable, example = _Portable(fitted).eval(), torch.zeros(2, 40, 56, 3, dtype=torch.uint8)
    # Once as it is, so that no cache keeps a tensor of the tracing.
    portable(example)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            portable,
            (example,),
            input_names=["images"],
            output_names=OUTPUTS,
            dynamic_shapes=({0: "photos", 1: "height", 2: "width"},),
            dynamo=True,
            verbose=False,
        )
    assert program
    proto = program.model_proto
    # The exporter notes the source of each operation, with this machine's paths.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    proto.producer_name = PRODUCER
    facts = {"labels": json.dumps(portable.classifier.names), "threshold": repr(threshold)}
    onnx.helper.set_model_props(proto, {"format": str(ONNX_FORMAT), **facts})
    with atomic(path) as draft:
        draft.write_bytes(proto.SerializeToString())
    return path
