from functools import partial

import pytest

from tests.encoders import VIT
from trainers import fit_photos


@pytest.fixture
def fit(weights, tmp_path, monkeypatch):
    """With a tiny encoder, in a new folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEWSHOT_ENCODER", VIT)
    return partial(fit_photos, encoder=VIT, device="cpu")
