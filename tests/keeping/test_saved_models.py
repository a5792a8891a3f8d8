"""A saved model means one thing for ever."""

import json
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from PIL import Image

from tests.helpers import ROOT, no_plugins, tiny
from tests.released.save_models import answers
from trainers import Refusal, load_plugin
from trainers.methods import build_learner
from trainers.methods.protonet.config import CONFIG
from trainers.methods.protonet.learner import LEARNER
from trainers.models import extract_plugins, load_model, save_model
from trainers.options import option

ARCHIVES = sorted((ROOT / "tests" / "released").glob("models-*.tar.xz"))
PLUGIN = (ROOT / "examples/plugin/cosine_prototypes.py").read_text(encoding="utf-8")


def answers_in(archive):
    with tarfile.open(archive) as opened:
        return json.load(opened.extractfile("./answers.json"))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, folder / archive.name, filter="data")
    return folder


@pytest.mark.parametrize(
    ("archive", "name", "saved"),
    [
        pytest.param(archive.name, name, saved, id=f"{archive.name[7:14]}-{name}")
        for archive in ARCHIVES
        for name, saved in answers_in(archive).items()
    ],
)
def test_a_released_model_predicts_as_it_did(released, archive, name, saved):
    labels, probabilities = zip(*answers(released / archive, name, saved["marked"]), strict=True)
    then, sure = zip(*saved["answers"], strict=True)
    assert labels == then
    # By the lead over chance, which is small in so slight a model.
    assert [x - 0.5 for x in probabilities] == pytest.approx([x - 0.5 for x in sure], 2e-3, 1e-6)


def test_an_option_that_a_model_lacks_has_its_old_value_and_not_its_default(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(CONFIG):
        twist: float = option(2.0, "came after the model", omitted_at=1.0)

    save_model(tmp_path / "old.pt", build_learner(tiny("protonet"), 0), ())
    monkeypatch.setattr("trainers.methods.protonet.config.CONFIG", Later)
    save_model(tmp_path / "new.pt", LEARNER(tiny("protonet"), 0), ())
    assert "twist" not in torch.load(tmp_path / "old.pt")["options"]
    assert [load_model(tmp_path / x).config.twist for x in ("old.pt", "new.pt")] == [1.0, 2.0]


def test_a_model_of_another_revision_is_refused_unless_its_method_still_runs_it(
    tmp_path, monkeypatch
):
    save_model(path := tmp_path / "old.pt", build_learner(tiny("protonet"), 0), ())
    monkeypatch.setattr(CONFIG, "revision", 7)
    with pytest.raises(Refusal, match=r"old.pt was trained by revision 1 of protonet.* revision 7"):
        load_model(path)
    monkeypatch.setattr(CONFIG, "earlier_revisions", (1,))
    assert load_model(path).config.method == "protonet"


@pytest.mark.parametrize(
    "options", [{"method": "cosine_prototypes"}, {"method": "protonet", "backbone": "pooled_conv4"}]
)
def test_a_plugins_model_runs_only_the_code_that_trained_it(tmp_path, options):
    support, queries = torch.rand(1, 2, 2, 8), torch.rand(1, 3, 8)

    def scores(source=None, entry="mine"):
        with no_plugins():
            if source:
                (tmp_path / "mine.py").write_text(source, encoding="utf-8")
            if entry:
                load_plugin(entry, tmp_path)
            if not (path := tmp_path / "model.pt").exists():
                save_model(path, build_learner(tiny(**options), 0), ())
            return load_model(path).score(support, queries).tolist()

    first = scores(PLUGIN)
    assert scores(f"# A comment.\n{PLUGIN}") == first
    with pytest.raises(Refusal, match=r"model.pt was trained by the plugin mine. Add --plugin"):
        scores(entry=None)
    with pytest.raises(Refusal, match="plugin mine, whose code has since changed") as refusal:
        scores(PLUGIN.replace("@ prototypes.mT", "@ prototypes.mT * 3"))
    extract_plugins(tmp_path / "model.pt", tmp_path / "plugin")
    assert scores(entry=re.search(r"--plugin (\S+)", str(refusal.value))[1]) == first
    # Before it held the source, it named the cache's copy.
    older = torch.load(tmp_path / "model.pt") | {"format": 4}
    del older["plugins"]["mine"]["sources"], older["commit"]
    torch.save(older, tmp_path / "model.pt")
    with pytest.raises(Refusal, match="The cache has that source") as refusal:
        scores()
    assert scores(entry=re.search(r"--plugin (\S+)", str(refusal.value))[1]) == first


def test_the_changelog_carries_a_released_model_over_to_a_plugins_new_names(
    tmp_path, own_plugins, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    renamed = PLUGIN.replace('"cosine_prototypes"', '"my_simpleshot"')
    (tmp_path / "mine.py").write_text(renamed.replace("sharpness", "my_momentum"))
    load_plugin("mine", tmp_path)
    save_model(Path("model.pt"), build_learner(tiny("my_simpleshot", my_momentum=3), 0), ())
    released = torch.load("model.pt") | {"format": 3}
    del released["plugins"], released["revision"]
    released["options"] |= {"method": "simpleshot"}
    released["options"]["momentum"] = released["options"].pop("my_momentum")
    torch.save(released, "model.pt")
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", changelog, re.S)[1])
    assert load_model("renamed.pt").config.my_momentum == 3


def test_deleting_is_advised_only_of_a_trials_own_model(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    torch.save({"options": 1, "examples": 2}, tmp_path / "dataset.pt")
    torch.save({"options": 1, "format": 1}, tmp_path / "model.pt")
    for name in ("photo.png", "dataset.pt", "model.pt"):
        with pytest.raises(Refusal, match=f"{name} is (not a model|damaged)") as refusal:
            load_model(tmp_path / name)
        assert "Delete" not in str(refusal.value)
    (trials := tmp_path / "0123456789abcdef").mkdir()
    with pytest.raises(Refusal, match="Delete it to have it made again"):
        load_model(shutil.copy(tmp_path / "photo.png", trials / "model.pt"))
