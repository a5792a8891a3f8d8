"""Few-shot methods, their data and one training loop. Needs no Ray, MLflow or Optuna."""

__version__ = "0.1.0"
