from pathlib import Path

import pytest

from trainers import contract, plugins

plugins.load("cosine_prototypes", Path(__file__).parent)


@pytest.mark.parametrize("backbone", ["conv4", "pooled_conv4"])
@pytest.mark.parametrize("check", contract.CHECKS)
def test_the_contract(check, backbone, tmp_path):
    check(contract.tiny("cosine_prototypes", backbone=backbone), tmp_path)
