import shutil

import pytest

from tests.helpers import sweep, write_own
from tests.keeping.stores import FLAGS, without_ray, write_sweep


@pytest.fixture(scope="session")
def swept(tmp_path_factory, own_environment):
    folder = tmp_path_factory.mktemp("swept")
    write_own(folder / "photos", images=4, marked_every=0)
    write_sweep(folder / "mine.yaml", 0.01)
    with without_ray():
        sweep(folder, "mine.yaml", *FLAGS)
    return folder


@pytest.fixture
def folder(swept, tmp_path, monkeypatch):
    """In which `mine.yaml` has trained one trial, at lr=0.01."""
    monkeypatch.chdir(shutil.copytree(swept, tmp_path / "work"))
    with without_ray():
        yield tmp_path / "work"
