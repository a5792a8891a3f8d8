"""Encoders beyond the plain vision transformer, and the hub's reason for withholding one."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import timm
import torch

from tests.helpers import python
from trainers.backbones.pretrained import channels_of
from trainers.backbones.timm_models import full_name
from trainers.backbones.tokens import Tokens
from trainers.training.budgets import load_budget

ROTARY = ["vit_small_patch16_dinov3.lvd1689m", "eva02_tiny_patch14_224.mim_in22k"]


@pytest.fixture(params=[*ROTARY, "test_vit.r160_in1k"])
def tokens(request):
    """On two blocks of random weights, and a grid of four by four."""
    torch.manual_seed(0)
    size = 56 if "patch14" in request.param else 64
    model = timm.create_model(request.param, img_size=size, depth=2, init_values=1, num_classes=0)
    for weight in (each for each in model.blocks.parameters() if each.dim() == 2):
        torch.nn.init.xavier_normal_(weight)
    trunk = SimpleNamespace(model=model.eval(), shape=(size, size), renormalised=lambda x: x)
    return Tokens(trunk, False), torch.randn(2, 3, size, size)


@torch.no_grad()
def test_the_attention_is_the_models_own(tokens):
    (tokens, images), seen = tokens, []
    model = tokens.trunk.model
    (layer := model.blocks[-1].attn).fused_attn = False
    layer.attn_drop.register_forward_hook(lambda module, given, made: seen.append(made))
    ours = tokens.look(images).attention.flatten(1)
    torch.testing.assert_close(ours, seen[0][:, :, 0, model.num_prefix_tokens :].mean(dim=1))


@torch.no_grad()
def test_sealed_tokens_keep_their_places_and_see_nothing_else(tokens):
    tokens, images = tokens
    order = torch.randperm(16)
    shuffled = tokens.sealed(images, order.expand(2, 1, -1)).tokens[:, 0]
    torch.testing.assert_close(shuffled, tokens.look(images).tokens[:, order], atol=1e-4, rtol=0)
    corner, half = tokens.window(torch.zeros(2, 1, 2, dtype=int), 2), images.shape[-1] // 2
    changed = images.clone()
    changed[:, :, half:] = 0
    assert torch.equal(*(tokens.sealed(each, corner).pooled for each in (images, changed)))


@pytest.mark.parametrize("name", ROTARY)
def test_a_rotary_encoder_takes_strips_and_sealed_patches(name):
    assert channels_of(name, 224, pooled=False, strips=True) in (192, 384)
    assert load_budget("quick").resolve({"method": "sealed_patches", "backbone": f"timm:{name}"})


def test_openais_clip_gets_the_activation_that_it_was_trained_with():
    asked, native = (f"vit_base_patch32_clip{x}_224.openai" for x in ("", "_quickgelu"))
    assert full_name(asked) == full_name(native) == native
    assert load_budget("quick").resolve({"backbone": f"timm:{asked}"}).backbone == f"timm:{native}"
    assert full_name(other := "vit_base_patch32_clip_224.laion2b") == other


class Gated(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("X-Error-Message", "Access to this model is restricted. Please log in.")
        self.end_headers()

    do_GET = do_HEAD


def test_a_gated_model_is_refused_with_the_hubs_reason(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        asking = (
            "-m",
            "trainers.training.encoder_facts",
            "fetch",
            "timm:test_vit.r160_in1k",
            "160",
        )
        env = hub | {"HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        said = python(tmp_path, *asking, env=env).stdout
        server.shutdown()
    assert "Access to this model is restricted. Please log in." in said
