"""Plan a sweep, run it on Ray Tune, record it in MLflow, and compile its tables."""

import os

# Ray and MLflow read these when they are imported. Neither may report home.
for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "true",
}.items():
    os.environ.setdefault(_name, _value)
