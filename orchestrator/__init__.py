"""Plan a sweep, run it on Ray Tune, record it in MLflow, and compile its tables.

The names in `__all__` are its public API, which docs/api.md describes.
"""

import os
from typing import TYPE_CHECKING

from trainers.common.exports import lazy_exports

if TYPE_CHECKING:
    from orchestrator.api import (
        Resources,
        SweepPlan,
        clean_store,
        export_bundle,
        import_bundles,
        list_sweeps,
        load_results,
        plan_sweep,
        preview_sweep,
        run_sweep,
        stored_sweeps,
        sweep_state,
    )
    from orchestrator.execution.dry_run import Preview
    from orchestrator.rendering.appendix import write_appendix
    from orchestrator.rendering.results import Results
    from orchestrator.stopping import NoWinner, Stopped

__all__ = [
    "NoWinner",
    "Preview",
    "Resources",
    "Results",
    "Stopped",
    "SweepPlan",
    "clean_store",
    "export_bundle",
    "import_bundles",
    "list_sweeps",
    "load_results",
    "plan_sweep",
    "preview_sweep",
    "run_sweep",
    "stored_sweeps",
    "sweep_state",
    "write_appendix",
]

__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys(__all__, "orchestrator.api")
    | {
        "NoWinner": "orchestrator.stopping",
        "Preview": "orchestrator.execution.dry_run",
        "Results": "orchestrator.rendering.results",
        "Stopped": "orchestrator.stopping",
        "write_appendix": "orchestrator.rendering.appendix",
    },
)

# Ray and MLflow read these when they are imported. Neither may report home.
for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "true",
}.items():
    os.environ.setdefault(_name, _value)
