"""Modules' earlier paths, which users' pickles and plugins may name. Each imports its successor."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

SUCCESSORS = {
    f"trainers.{old}": f"trainers.{new}"
    for old, new in {
        "budgets": "training.budgets",
        "classifier": "scoring.classifier",
        "confusion": "scoring.confusion",
        "data.new_photos": "scoring.new_photos",
        "data.synthetic": "data.benchmarks.synthetic",
        "disk": "storage.disk",
        "evaluation": "scoring.accuracy",
        "fitting.report": "fitting.verdict.report",
        "identity": "storage.identity",
        "loop": "training.loop",
        "records": "storage.records",
        "transfer": "device.transfer",
        "trial": "training.trainer",
    }.items()
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in SUCCESSORS else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(SUCCESSORS[module.__name__])
