"""Few-shot methods, their data and one training loop. Needs no Ray, MLflow or Optuna.

The names in `__all__` are its public API, which docs/api.md describes.
"""

from typing import TYPE_CHECKING

from trainers.common.exports import lazy_exports
from trainers.common.formats import VERSION
from trainers.errors import Refusal, TrialFailed

if TYPE_CHECKING:
    from trainers.fitting.fit_photos import fit_photos
    from trainers.fitting.verdict.report import Fit
    from trainers.labelling.pile import photos_to_label
    from trainers.models import load_model
    from trainers.outputs.onnx_file import export_model
    from trainers.plugins import load as load_plugin
    from trainers.predictor import Answer, Prediction, Predictor
    from trainers.training.one_trial import train_trial

__version__ = VERSION
__all__ = [
    "Answer",
    "Fit",
    "Prediction",
    "Predictor",
    "Refusal",
    "TrialFailed",
    "export_model",
    "fit_photos",
    "load_model",
    "load_plugin",
    "photos_to_label",
    "train_trial",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Fit": "trainers.fitting.verdict.report",
        "fit_photos": "trainers.fitting.fit_photos",
        "Answer": "trainers.predictor",
        "export_model": "trainers.outputs.onnx_file",
        "photos_to_label": "trainers.labelling.pile",
        "Prediction": "trainers.predictor",
        "Predictor": "trainers.predictor",
        "load_model": "trainers.models",
        "load_plugin": "trainers.plugins:load",
        "train_trial": "trainers.training.one_trial",
    },
)
