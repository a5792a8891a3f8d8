"""`benchmarks.gpu` is rehearsed on the CPU, with only the packages that a bare GPU box has."""

import re

from tests.helpers import ROOT, python

ABSENT = (
    *("ray", "mlflow", "optuna", "easyfsl", "playwright", "sklearn", "sqlalchemy"),
    *("flask", "pillow_heif", "onnx", "boto3", "submitit", "xdist"),
)
SMALL = ("width=8", "image_size=32", "train_episodes=4", "val_episodes=4", "test_episodes=4")


def test_it_runs_with_no_data_and_saves_each_result(tmp_path):
    # Every process of the run imports this first.
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules |= dict.fromkeys({ABSENT})"
    )
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = ["-m", "benchmarks.gpu", "device=cpu", "method=protonet", *SMALL, "--minutes=30"]
    said = python(tmp_path, *command, env=env).stdout
    assert said in (tmp_path / "results" / "gpu.md").read_text()
    for line in (
        r"protonet +[\d.]+  runs",
        r"2 passed, \d+ skipped",
        r"\| protonet( \| [\d.]+){5} \| -?\d+% \| agrees to the last bit",
        r"\| Ours, as a trial steps \| [\d.]+ ",
        r"\| Plain PyTorch \| [\d.]+ ",
        r"EasyFSL is not installed",
        r"protonet at the paper budget, in float32: [\d.]+% in \d+ s \(eager\)",
    ):
        assert re.search(line, said), said
