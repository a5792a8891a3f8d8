"""`python -m trainers.export`: a fitted model as one ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from trainers.common.commands import run_command
from trainers.predict import FalseRejectionsFlag


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", show_default="MODEL.onnx")] = None,
    false_rejections: FalseRejectionsFlag = None,
) -> None:
    """Write a model from fit as an ONNX file, which onnxruntime alone can run."""
    # Late, so that --help does not wait for torch.
    from trainers.outputs.onnx_file import export_model

    print(f"Wrote {export_model(model, out, unknown=false_rejections)}.")


if __name__ == "__main__":
    run_command(export)
