import os
import sys

import pytest
import torch

from trainers import hardware, plugins, registry
from trainers.data.synthetic import Synthetic


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test touches the user's cache, store or cluster, or downloads from the real sources."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("FEWSHOT_") or name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
                patch.delenv(name)
        patch.setenv("FEWSHOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FEWSHOT_DOWNLOAD", "0")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("HF_HUB_OFFLINE", "1")
        torch.set_num_threads(1)
        hardware.keep_freed_memory()
        yield


@pytest.fixture
def own_plugins(monkeypatch):
    """Forgets the plugins that a test loads."""
    monkeypatch.setattr(plugins, "_installed", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    registry.METHODS.clear()
    registry.BACKBONES.clear()


@pytest.fixture(scope="session")
def synthetic():
    return Synthetic("synthetic")
