import pytest
import torch
from torch.nn import functional as F
from torchvision.models import resnet50

from trainers.backbones.base import conv_norm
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
