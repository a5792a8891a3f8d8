"""A saved model means one thing for ever."""

from dataclasses import dataclass

import torch

from tests.helpers import tiny
from trainers.common import registry
from trainers.methods import build_learner
from trainers.methods.protonet.config import CONFIG
from trainers.methods.protonet.learner import LEARNER
from trainers.models import load_model, save_model
from trainers.options import option


def test_an_option_that_a_model_lacks_has_its_old_value_and_not_its_default(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(CONFIG):
        twist: float = option(2.0, "came after the model", omitted_at=1.0)

    save_model(tmp_path / "old.pt", build_learner(tiny("protonet"), 0), ())
    monkeypatch.setattr(registry, "shipped_config", lambda method: Later)
    save_model(tmp_path / "new.pt", LEARNER(tiny("protonet"), 0), ())
    assert "twist" not in torch.load(tmp_path / "old.pt")["options"]
    assert [load_model(tmp_path / x).config.twist for x in ("old.pt", "new.pt")] == [1.0, 2.0]
