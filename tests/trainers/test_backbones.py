import copy

import pytest
import torch
from torch import nn
from torch.func import replace_all_batch_norm_modules_
from torch.nn import functional as F
from torchvision.models import resnet50

from trainers.backbones.base import conv_norm
from trainers.backbones.conv4 import Conv4
from trainers.backbones.resnet50 import ResNet50


@pytest.mark.parametrize("channels", [4, 7, 8, 15, 16])
def test_a_narrow_strided_shortcut_has_the_right_gradient(channels):
    torch.manual_seed(0)
    layer = conv_norm(channels, 2 * channels, kernel=1, stride=2)[0]
    maps = torch.randn(14, channels, 31, 32).contiguous(memory_format=torch.channels_last)
    exact = layer.weight.detach().double().requires_grad_()
    layer.to(memory_format=torch.channels_last)(maps).square().mean().backward()
    F.conv2d(maps.double(), exact, stride=2).square().mean().backward()
    torch.testing.assert_close(layer.weight.grad, exact.grad.float())


def test_resnet50_has_the_weights_of_torchvisions():
    with torch.device("meta"):
        ours, theirs = ResNet50(64, 224, strips=False).encoder(), resnet50()
    del theirs.fc
    assert sorted(w.shape for w in ours.parameters()) == sorted(
        w.shape for w in theirs.parameters()
    )


def first_block_and_plain_layers(strips=False, padded=True):
    recipe = Conv4(32, 84, strips)
    block = (recipe.trunk() if padded else recipe.map_encoder())[0]
    nn.init.normal_(block[0][1].weight)  # A negative one makes the least value win the pooling.
    nn.init.normal_(block[0][1].bias)
    return block, nn.Sequential(*copy.deepcopy(block))


@pytest.mark.parametrize("seed", range(16))
def test_the_folded_first_block_is_the_plain_one_to_second_derivatives(seed):
    torch.manual_seed(seed)
    blocks = first_block_and_plain_layers(strips=bool(seed & 1), padded=bool(seed & 2))
    count, rows, columns = (int(each) for each in torch.randint(5, 40, (3,)))
    images = 2 * torch.randn(count, 3, rows, columns).double() + 1
    found = []
    for block in blocks:
        if seed & 4:
            replace_all_batch_norm_modules_(block)
        block.double()(images.flip(1))
        output, weights = block.train(bool(seed & 8))(images), list(block.parameters())
        first = torch.autograd.grad(output.square().mean(), weights, create_graph=True)
        second = torch.autograd.grad(sum(each.square().sum() for each in first), weights)
        found.append([output, first, second, block.state_dict()])
    torch.testing.assert_close(*found)
    assert not torch.equal(found[0][0], found[1][0]), "the folded form did not run"


@pytest.mark.parametrize("spread", [0, 1e-3, 1])
@pytest.mark.parametrize("padded", [True, False])
def test_the_folded_first_block_keeps_its_digits_on_plain_images(spread, padded):
    torch.manual_seed(0)
    block, plain = first_block_and_plain_layers(padded=padded)
    images = 2.3 + spread * torch.randn(20, 3, 84, 84)
    exact = plain.double()(images.double()).float()
    torch.testing.assert_close(block(images), exact, atol=2e-3, rtol=1e-3)
