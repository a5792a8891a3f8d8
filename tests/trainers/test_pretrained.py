"""Methods that train on a pretrained encoder."""

import shutil

import numpy as np
import pytest
import timm
import torch
from timm.data import create_transform, resolve_model_data_config

from tests.encoders import RESNET, VIT
from tests.helpers import (
    CPU,
    interrupted,
    python,
    sweep,
    tiny,
    used_ray,
    write_mini_imagenet,
    write_own,
)
from tests.trials import evaluate, resumes_only_on_its_own_weights
from trainers import contract
from trainers.backbones.pretrained import TimmTrunk, fetch_weights
from trainers.backbones.timm_models import makers_options
from trainers.backbones.trunks import trunks_in
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.loader import Loader
from trainers.data.preprocessing import MEAN, STD
from trainers.errors import Refusal
from trainers.methods import build_learner
from trainers.models import load_model

pytestmark = pytest.mark.usefixtures("weights")


def on(name, method="protonet", **options):
    return tiny(method, backbone=f"timm:{name}", image_size=64, **options)


@pytest.mark.parametrize("check", contract.CHECKS)
@pytest.mark.parametrize(
    ("name", "method"), [(RESNET, "protonet"), pytest.param(VIT, "incopon", marks=pytest.mark.slow)]
)
def test_the_contract(name, method, check, tmp_path):
    check(on(name, method), tmp_path)


@pytest.mark.parametrize(
    "options",
    [{"adapter_width": 0}, {"method": "incopon"}, {"method": "incopon", "locator": "joint"}],
    ids=str,
)
def test_the_encoder_stays_as_fetched_and_the_model_file_holds_it(
    weights, hub, synthetic, tmp_path, options
):
    record, training = evaluate(on(RESNET, **options), synthetic, tmp_path)
    assert len(training.history) == (1 if "adapter_width" in options else 4)
    shutil.rmtree(hub)
    (trunk,) = trunks_in(load_model(tmp_path / record.trial_id / "model.pt"))
    assert all(torch.equal(v, weights[RESNET][k]) for k, v in trunk.model.state_dict().items())


def test_a_checkpoint_names_the_encoder_and_resumes_only_on_the_same_weights(
    weights, hub, synthetic, tmp_path
):
    config = on(RESNET, train_episodes=8)
    checkpoint = interrupted(config, synthetic, tmp_path / "cut", "protonet")
    content = torch.load(checkpoint)
    assert list(content["trunks"]) == [RESNET]
    for held in (content["weights"], content["state"]["best_weights"]):
        assert {name.split(".")[-2] for name in held} == {"narrow", "widen"}
    resumes_only_on_its_own_weights(config, synthetic, hub, tmp_path)


def test_it_gets_images_normalised_its_own_way():
    trunk, light = TimmTrunk(VIT, 64), torch.rand(3, 1, 1)
    theirs = trunk.model.pretrained_cfg
    assert tuple(theirs["mean"]) != MEAN

    def normalised(mean, std):
        return (light - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)

    found = normalised(MEAN, STD) * trunk.gain + trunk.offset
    torch.testing.assert_close(found, normalised(theirs["mean"], theirs["std"]))


def test_what_cannot_work_or_would_cheat_is_refused(tmp_path):
    write_mini_imagenet(tmp_path)
    attempts = {
        "test classes are in ImageNet": lambda: check_fit(
            open_dataset("mini_imagenet", tmp_path), on(RESNET)
        ),
        "adapter_width cannot be 0": lambda: on(RESNET, "fewxat", adapter_width=0),
        "conv4 is not one": lambda: tiny(adapter_width=0),
        "cannot be distinct": lambda: on(RESNET, "comet", concept_backbone="distinct"),
        "no pretrained 'resnet19'": lambda: fetch_weights("timm:resnet19", 64),
        "Name the weights too": lambda: fetch_weights("timm:resnet18", 64),
    }
    for message, attempt in attempts.items():
        with pytest.raises(Refusal, match=message):
            attempt()


@pytest.mark.parametrize("name", [RESNET, VIT])
def test_fewxat_trains_on_it(name, synthetic, tmp_path):
    record, training = evaluate(on(name, "fewxat", pooling="own"), synthetic, tmp_path)
    assert (len(record.correct), len(training.history), bool(record.pictures)) == (6, 4, True)


@pytest.mark.parametrize(
    ("name", "size", "features"),
    [
        ("efficientnet_b0.ra_in1k", 224, 1280),
        ("mobilenetv3_small_100.lamb_in1k", 224, 1024),
        (VIT, 160, 64),
    ],
)
def test_its_vector_is_the_one_that_timm_gives_for_the_whole_photo(name, size, features, tmp_path):
    config = tiny(backbone=f"timm:{name}", adapter_width=0, **makers_options(name))
    assert config.image_size == size
    learner, theirs = build_learner(config, 0).eval(), timm.create_model(name, num_classes=0).eval()
    trunks_in(learner)[0].model.load_state_dict(theirs.state_dict())
    catalog = open_dataset(str(write_own(tmp_path, "a", 1, 0)), tmp_path)
    settings = resolve_model_data_config(theirs) | {"crop_mode": "squash", "crop_pct": 1}
    expected = theirs(create_transform(**settings)(catalog.read(0)[0])[None])
    found = learner.embed(Loader(catalog, config, CPU).test_views(np.arange(1))).as_query
    assert found.shape == (1, features)
    assert torch.cosine_similarity(found, expected) > 0.99999


def test_the_own_data_sweep_refuses_absent_weights_before_ray(tmp_path):
    write_own(tmp_path / "mine", "abc")
    command = ["own-data", "--set=dataset=mine", "--only=backbone=timm:resnet18.a1_in1k"]
    absent = sweep(tmp_path, *command, status=2)
    assert "Cannot load timm:resnet18.a1_in1k" in absent.stderr
    assert not used_ray(absent)


@pytest.mark.slow
def test_the_own_data_sweep_runs_on_three_classes(tmp_path, shared_ray):
    write_own(tmp_path / "mine", "abc")
    command = ["own-data", "--set=dataset=mine", "--set=test_episodes=6", "--set=val_episodes=4"]
    said = sweep(tmp_path, *command, f"--set=backbone=timm:{VIT}").stdout
    assert said.count("±") == 5
    assert "on all classes, 3-way 5-shot" in said
    assert f"(no training, timm:{VIT} at 160 px)" in said
    assert "A pretrained encoder may have seen the test classes" in said


def test_planning_learns_an_encoders_ways_without_loading_torch(tmp_path):
    code = "import sys; from trainers.training.encoder_facts import encoder_facts as facts;"
    code += f"print(facts('timm:{VIT}').options['image_size'], 'torch' in sys.modules)"
    said = python(tmp_path, "-c", code, env={"FEWSHOT_CACHE": str(tmp_path)})
    assert said.stdout == "160 False\n"
