"""The user's own files behind a sweep."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.planning.sweep_file import SHIPPED, Sweep, TableSpec


def content_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else ""


@dataclass(frozen=True)
class Sources:
    """As they were when it was read. A shipped sweep has none."""

    file: Path | None = None
    tables: dict[Path, TableSpec] = field(default_factory=dict)
    contents: dict[Path, str] = field(default_factory=dict)

    @classmethod
    def of(cls, sweep: Sweep, file: Path) -> "Sources":
        if file.parent == SHIPPED.resolve():
            return cls()
        tables = {each.file: each for each in sweep.tables if each.file and not each.shipped}
        return cls(file, tables, {each: content_of(each) for each in (*tables, file)})
