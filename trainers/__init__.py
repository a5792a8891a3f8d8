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
    from trainers.models import load_model
    from trainers.plugins import load as load_plugin
    from trainers.predictor import Prediction, Predictor
    from trainers.training.one_trial import train_trial

__version__ = VERSION
__all__ = [
    "Fit",
    "Prediction",
    "Predictor",
    "Refusal",
    "TrialFailed",
    "fit_photos",
    "load_model",
    "load_plugin",
    "train_trial",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Fit": "trainers.fitting.verdict.report",
        "fit_photos": "trainers.fitting.fit_photos",
        "Prediction": "trainers.predictor",
        "Predictor": "trainers.predictor",
        "load_model": "trainers.models",
        "load_plugin": "trainers.plugins:load",
        "train_trial": "trainers.training.one_trial",
    },
)
