"""Whatever happens to a stored file, the numbers are the same, or a refusal names the file."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch

from orchestrator.planning.sweep_file import load_sweep
from tests.encoders import VIT, write_blotches
from tests.helpers import CPU, TINY, interrupted, python, tiny, write_own
from tests.trials import evaluate
from trainers import Predictor, Refusal, fit_photos, train_trial
from trainers.common.cache import Entry, trim
from trainers.data.datasets import open_dataset
from trainers.data.decoded import decoded


def zeroed(path, rng):
    content = bytearray(path.read_bytes())
    start = rng.integers(len(content) // 2)
    content[start : start + len(content) // 2] = bytes(len(content) // 2)
    path.write_bytes(content)


def of_another_shape(path, rng):
    if path.suffix == ".pt":
        content = torch.load(path)
        name = rng.choice([name for name, x in content["weights"].items() if x.dim()])
        torch.save(content | {"weights": content["weights"] | {str(name): torch.ones(1, 1)}}, path)
    else:
        path.write_text(["[]", "{}"][rng.integers(2)])


def with_another_digit(path, rng):
    content = bytearray(path.read_bytes())
    content[rng.choice([at for at, byte in enumerate(content) if byte in b"234567"])] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "emptied": lambda path, rng: path.write_bytes(b""),
    "cut": lambda path, rng: os.truncate(path, rng.integers(1, path.stat().st_size)),
    "zeroed": zeroed,
    "another shape": of_another_shape,
    "another digit": with_another_digit,
}


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "kept" / "cache"))
    return tmp_path / "kept"


def small_catalog(folder):
    """Quick to decode into each test's empty cache."""
    return open_dataset(str(write_own(folder / "mine", marked_every=0, images=4)), folder)


def each_file_in_turn(kept, damage, outcome, forgetting=()):
    """Returns the damaged files' kinds. Patterns in `forgetting` go, unless that is the file."""
    expected, rng = outcome(), np.random.default_rng(list(damage.encode()))
    sound = shutil.copytree(kept, kept.with_name("sound"))
    files = [x for x in sorted(kept.rglob("*")) if x.is_file() and x.stat().st_size]
    kinds = {x.parent.name if "cache" in x.parts else x.stem.partition("-")[0]: x for x in files}
    for kind, path in kinds.items():
        shutil.rmtree(kept)
        shutil.copytree(sound, kept)
        DAMAGE[damage](path, rng)
        # Otherwise a stored answer would hide the damage.
        for stored in (x for pattern in forgetting for x in kept.glob(pattern) if x != path):
            stored.unlink()
        try:
            assert outcome() == expected, kind
        except Refusal as refusal:
            assert path.suffix == ".pt" and path.name in str(refusal), kind
    return set(kinds)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_trial(kept, tmp_path, damage):
    write_own(tmp_path / "mine", marked_every=0, images=4)

    def outcome():
        row = train_trial(TINY | {"dataset": "mine", "test_episodes": 50}, out=kept / "trials")
        return [row[key] for key in ("trial_id", "accuracy", "ci95", "val_accuracy", "best_step")]

    kinds = each_file_in_turn(kept, damage, outcome, ["trials/*/evaluation-*"])
    assert kinds == {"decoded", "hashes", "twins", "oddities", "model", "training", "evaluation"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_fitted_model(kept, tmp_path, damage, weights):
    write_blotches(tmp_path / "mine", {"red": 10, "blue": 10})
    fit_photos("mine", kept / "model.pt", encoder=VIT).page.unlink()

    def outcome():
        return [
            (x.label, round(x.probability, 4)) for x in Predictor(kept / "model.pt").predict("mine")
        ]

    assert each_file_in_turn(kept, damage, outcome) == {"features", "model"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_checkpoint(kept, tmp_path, damage):
    own = small_catalog(tmp_path)
    expected = evaluate(tiny(), own, tmp_path / "whole")[1].history
    checkpoint = interrupted(tiny(), own, kept / "trials", "protonet")
    DAMAGE[damage](checkpoint, np.random.default_rng(0))
    try:
        assert evaluate(tiny(), own, kept / "trials", CPU)[1].history == expected
    except Refusal as refusal:
        assert str(checkpoint) in str(refusal)


@pytest.mark.parametrize("change", [{"correct": "many"}, {"correct": [99]}, {"right": [1]}])
def test_a_released_record_without_a_checksum_is_scored_again_if_wrong(tmp_path, kept, change):
    own = small_catalog(tmp_path)
    expected = evaluate(tiny(), own, kept)[0].correct
    (path,) = kept.glob("*/evaluation-*.json")
    content = {k: v for k, v in json.loads(path.read_text()).items() if k != "checksum"}
    path.write_text(json.dumps(content | change | {"format": 2}))
    assert evaluate(tiny(), own, kept)[0].correct == expected
    path.write_text(json.dumps(content | {"format": 99}))
    with pytest.raises(Refusal, match=rf"{path.name} has format 99"):
        evaluate(tiny(), own, kept)


def test_an_edited_photo_leaves_no_old_cache_behind(kept, tmp_path):
    root = write_blotches(tmp_path / "mine", {"red": 2, "blue": 2})
    for seed in range(1, 4):
        write_blotches(tmp_path, {"red": 1}, seed)
        shutil.copy(tmp_path / "red" / f"{seed}-0.png", root / "red/0-0.png")
        decoded(open_dataset(str(root), root), 24)
    assert sorted(path.parent.name for path in kept.glob("cache/derived*/*/*")) == [
        "decoded",
        "hashes",
        "twins",
    ]


def test_the_cache_keeps_to_its_bound_and_drops_what_was_used_longest_ago(monkeypatch):
    entries = [Entry("kind", name) for name in "abcd"]
    for age, entry in enumerate(entries):
        entry.write(bytes(100_000))
        os.utime(entry.path, (age, age))
    entries[0].read()
    monkeypatch.setenv("FEWSHOT_CACHE_GB", "0.00025")
    trim()
    assert [entry.key for entry in entries if entry.read()] == ["a", "d"]
    monkeypatch.setenv("FEWSHOT_CACHE_GB", "0")
    assert Entry("kind", "larger than the bound").value(lambda: [1]) == [1]
    monkeypatch.setenv("FEWSHOT_CACHE_GB", "5 GB")
    with pytest.raises(Refusal, match="FEWSHOT_CACHE_GB must be a number"):
        trim()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_cache_larger_than_the_memory_limit_is_refused_with_the_remedy(tmp_path):
    code = "import resource, runpy; resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32));"
    code += "runpy.run_module('trainers.train', run_name='__main__')"
    said = python(tmp_path, "-c", code, "image_size=1024", status=2).stderr
    assert "GB when decoded" in said and "(ulimit -v), or lower image_size" in said


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LAUGHS}title: *a11", "over the limit of 50,000 keys and values"),
        (f"{LAUGHS}*a11 : x", "over the limit of 50,000 keys and values"),
        (f"note: &a {'x' * 100_000}\ntitle: [{'*a,' * 100}]", "2,000,000 characters"),
        (f"title: {'[' * 3000}{']' * 3000}", "deeper than the limit of 30"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
            "limit of 30",
        ),
        ("title: &a [*a]", "Cannot read"),
    ],
    ids=["aliases", "as a key", "a long text", "brackets", "a chain", "a circle"],
)
def test_a_sweep_file_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(Refusal, match=message):
        load_sweep("mine.yaml")


def test_a_long_chain_of_includes_is_refused(tmp_path):
    for number in range(400):
        (tmp_path / f"{number}.yaml").write_text(f"include: {number + 1}.yaml")
    with pytest.raises(Refusal, match="over the limit of 10 deep"):
        load_sweep("0.yaml")
