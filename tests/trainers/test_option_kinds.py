"""The kinds of value that an option can have."""

from dataclasses import dataclass
from typing import Literal

import pytest

from tests.helpers import ROOT, sweep, tiny
from trainers.errors import Refusal
from trainers.options import option, options_of, show, spelled


@dataclass
class Kinds:
    flag: bool = option(True, "")
    maybe: bool | None = option(None, "")
    level: Literal[1, 2] = option(1, "")
    mode: Literal["a", "b"] | None = option(None, "")
    count: int = option(1, "")
    text: str = option("", "")


KINDS = options_of(Kinds)


@pytest.mark.parametrize(
    ("name", "value", "spellings"),
    [
        ("flag", True, [True, "yes", "true", " True", "YES"]),
        ("flag", False, [False, "no", "false", "FALSE"]),
        ("maybe", None, [None, "auto"]),
        ("maybe", False, ["no"]),
        ("level", 2, [2, "2", "2.0"]),
        ("mode", "b", ["b"]),
        ("mode", None, ["auto"]),
        ("text", "true", ["true"]),
    ],
)
def test_every_spelling_gives_one_value_which_reads_back(name, value, spellings):
    for each in [*spellings, show(value)]:
        found = KINDS[name].read(each)
        assert (found, type(found)) == (value, type(value))
        assert spelled(each) == spelled(value)


@pytest.mark.parametrize(
    ("name", "raw", "message"),
    [
        ("flag", "2", "flag must be yes or no, not '2'"),
        ("flag", "auto", "must be yes or no"),
        ("level", "3", "Unknown level"),
        ("mode", "c", "Unknown mode"),
        ("count", True, "must be a whole number"),
    ],
)
def test_another_value_is_refused(name, raw, message):
    with pytest.raises(Refusal, match=message):
        KINDS[name].read(raw)


def test_a_shipped_yes_or_no_takes_a_boolean():
    assert tiny(augment=False) == tiny(augment="false") == tiny(augment="no")


def test_a_sweep_varies_and_selects_a_boolean(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        f"version: 1\nplugins: [{ROOT / 'tests' / 'pretrained_plugin'}]\n"
        "options: {method: metric}\nrows: {learns_metric: [true, false]}\ncolumns: {shots: [1]}\n"
    )
    assert "2 trials" in sweep(tmp_path, "mine.yaml", "--dry-run").stdout
    assert (
        "1 trial" in sweep(tmp_path, "mine.yaml", "--dry-run", "--only=learns_metric=False").stdout
    )
