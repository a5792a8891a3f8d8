"""The commit of the user's own repository."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60
# What the commands write. A repository that tracks its results still runs the committed code.
OUTPUTS = re.compile(
    r"(^|/)((mlartifacts|slurm-logs)/|results/.*(?<!\.py)$|(mlflow|optuna)\.db[^/]*$"
    r"|((users|locks)/[0-9a-f]{16}|[0-9a-f]{16}/[^/]+$))"
)
BUNDLE_START = b'{"bundle_format"'
# Whatever comes before the host is a user and a password, and a query may hold a token.
REMOTE = re.compile(r"(\w[\w+]*://|(?!.*://))(?:[^?#]*@)?([\w.-]{2,}[:/][\w.~%:/-]*)([?#][^@]*)?")


@dataclass(frozen=True)
class Commit:
    id: str
    dirty: bool
    remote: str = ""

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "Commit | None":
        return cls(**fields) if fields else None

    def __str__(self) -> str:
        return self.id + " with uncommitted changes" * self.dirty


def _git(folder: Path, *words: str) -> str | None:
    """None where there is no git, or no such thing."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *words]
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE_SECONDS)
        return os.fsdecode(said.stdout).removesuffix("\n")
    return None


def public_remote(address: str) -> str:
    """Without credentials. Empty for a local path, or an address that is not understood."""
    found = REMOTE.fullmatch(address)
    is_remote = found and found[1] != "file://" and (found[1] or re.match(r"[\w.-]+:", found[2]))
    return found[1] + found[2] if found and is_remote else ""


def _is_output(root: Path, name: str) -> bool:
    if name.endswith(".json"):
        with suppress(OSError), (root / name).open("rb") as stream:
            if stream.read(len(BUNDLE_START)) == BUNDLE_START:
                return True
    return bool(OUTPUTS.search(name))


def _is_dirty(root: Path, files: list[Path]) -> bool:
    status = _git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    if status is None:
        return True
    changed = {line[3:] for line in status.split("\0") if line}
    used = {x.relative_to(root).as_posix() for x in files if x.is_relative_to(root)}
    listed = _git(root, "ls-files", "-z", "--recurse-submodules", "--", *used) if used else ""
    committed = set((listed or "").split("\0")) - changed
    return bool(used - committed) or not all(_is_output(root, name) for name in changed)


def find_commit(files: Iterable[Path] = ()) -> Commit | None:
    """Of the first repository that holds one of `files`, or else of the working directory's.

    It is dirty if a tracked file has changed, or if one of `files` in it was never committed.
    """
    used = [each.resolve() for each in files]
    for folder in dict.fromkeys([*(each.parent for each in used), Path.cwd()]):
        if found := _git(folder, "rev-parse", "--show-toplevel", "HEAD"):
            top, _, commit = found.rpartition("\n")
            remote = _git(folder, "config", "--get", "remote.origin.url") or ""
            return Commit(commit, _is_dirty(Path(top).resolve(), used), public_remote(remote))
    return None
