"""kernels=fused against PyTorch's own operations in float64."""

import copy
import platform
import shutil

import pytest
import torch

from tests.helpers import tiny
from trainers import contract
from trainers.backbones.conv4 import Conv4
from trainers.backbones.fused import blocks, library
from trainers.errors import Refusal
from trainers.methods import require_read

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def assert_agree(layers, images):
    """Outputs, gradients and running statistics, with gains of both signs."""
    for name, weight in layers.named_parameters():
        if weight.dim() == 1:
            weight.data.normal_(std=1 if "weight" in name else 0.5)
    seen, mix = [], None
    for module, dtype in (layers, torch.float32), (copy.deepcopy(layers).double(), torch.float64):
        given = images.detach().to(dtype).requires_grad_(images.requires_grad)
        output = module(given)
        mix = torch.randn_like(output) if mix is None else mix
        (output * mix).sum().backward()
        gradients = [each.grad for each in (given, *module.parameters()) if each.requires_grad]
        seen.append([output, *gradients, *module.buffers()])
    for fused, plain in zip(*seen, strict=True):
        assert fused.shape == plain.shape
        assert (fused - plain).double().norm() <= 2e-5 * plain.double().norm()


@pytest.fixture
def called(monkeypatch):
    names = set()

    def call(kernel, *arguments):
        names.add(kernel)
        library.call(kernel, *arguments)

    monkeypatch.setattr(blocks, "call", call)
    return names


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["vector_head", "map_head"])
def test_a_block_agrees_at_any_size(seed, kind, called):
    torch.manual_seed(seed)
    count, rows, columns = torch.randint(2, 15, (3,)).tolist()
    block = getattr(Conv4(64, 84, strips=seed % 2 == 1, fused=True), kind)()
    assert_agree(block, torch.randn(count, 64, rows, columns).relu().requires_grad_())
    assert {"convolve", "convolve_backward", "pool_backward"} <= called


@pytest.mark.parametrize("strips", [False, True])
@pytest.mark.parametrize("kind", ["encoder", "map_encoder"])
@pytest.mark.parametrize("sides", [(24, 24), (25, 27), (16, 42)])
def test_an_encoder_agrees(strips, kind, sides, called):
    torch.manual_seed(0)
    assert_agree(getattr(Conv4(64, 84, strips, fused=True), kind)(), torch.randn(3, 3, *sides) + 1)
    assert ("first_block_backward" in called) == (not strips or sides != (25, 27))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
# The macro alone gives the widest vectors on any processor, which takes them in pieces.
@pytest.mark.parametrize("flag", ["-D__AVX512F__", "-mno-avx512f", "-mno-avx"])
def test_every_width_of_register_agrees(flag, monkeypatch):
    monkeypatch.setattr(library, "FLAGS", [*library.FLAGS, flag])
    kernels = library.compiled.__wrapped__()
    monkeypatch.setattr(library, "compiled", lambda: kernels)
    torch.manual_seed(0)
    assert_agree(Conv4(64, 84, False, fused=True).encoder(), torch.randn(3, 3, 24, 26))


def test_scoring_calls_no_kernel(called):
    Conv4(64, 84, False, fused=True).encoder().eval()(torch.randn(2, 3, 24, 24))
    assert not called


def test_a_weight_that_is_not_a_number_reaches_the_output():
    encoder = Conv4(64, 84, False, fused=True).encoder()
    next(encoder.parameters()).data[0] = torch.nan
    assert encoder(torch.randn(2, 3, 24, 24)).isnan().all()


def test_maps_of_another_width_are_refused_before_a_kernel_reads_them():
    with pytest.raises(RuntimeError, match="to have 64 channels"):
        Conv4(64, 84, False, fused=True).map_head()(torch.randn(2, 32, 8, 8))


@pytest.mark.parametrize("method", ["protonet", "fewxat_agent", "comet", "frn", "relationnet"])
def test_a_method_trains_to_the_same_losses(method, tmp_path, called):
    def losses(kernels):
        config = tiny(method, width=64, train_episodes=99, lr=1e-4, kernels=kernels)
        loop = contract.new_loop(config, tmp_path)
        return [loop.advance()["loss"].item() for _ in range(3)]

    usual = losses("torch")
    assert not called
    assert losses("fused") == pytest.approx(usual, rel=1e-3)
    assert "convolve_backward" in called


@pytest.mark.parametrize(
    "given",
    [{"width": 32}, {"backbone": "resnet10"}, {"precision": "bfloat16"}, {"method": "maml"}],
)
def test_the_option_is_refused_where_it_would_do_nothing(given):
    with pytest.raises(Refusal, match="no selected trial reads kernels"):
        require_read("kernels", [tiny(**{"width": 64, "kernels": "fused"} | given)])


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refusal, match="needs a C compiler"):
        library.compiled.__wrapped__()
