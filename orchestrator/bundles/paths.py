"""Taking the sender's paths out of a bundle. Each keeps its last part alone."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import PureWindowsPath
from typing import Any

from pydantic import TypeAdapter

from orchestrator.bundles.bundle_file import Bundle
from orchestrator.tracking.mlflow_store import NAME_LENGTH
from trainers.common.digests import PIN
from trainers.data.datasets import DATA_OPTIONS

FILE_OPTIONS = (*DATA_OPTIONS, "init", "recipe")
# Any other option, such as a plugin's, holds a path if its value starts like one.
ROOTED = re.compile(r"(~\w*|\.\.?|[A-Za-z]:)?[/\\]+[\w.]")


def _paths(bundle: Bundle) -> Iterator[str]:
    tables, trials = bundle.manifest.tables, bundle.trials
    everywhere: list[Mapping[str, object]] = [
        *(each for table in tables for each in (table.overrides, table.own_options or {})),
        *(cell.options for table in tables for cell in table.cells),
        *(x.tuning.winner for table in tables for x in table.cells if x.tuning),
        *(trial.options for trial in trials),
        *(record.options for trial in trials for record in trial.evaluations),
        # A label has a path as it was typed, and the options have an init as an absolute one.
        *(_typed(label) for table in tables for x in table.cells for label in (x.row, x.column)),
    ]
    for options in everywhere:
        for name, value in options.items():
            if isinstance(value, str) and (name in FILE_OPTIONS or ROOTED.match(value)):
                yield re.sub(f"{PIN}[0-9a-f]{{16}}$", "", value)


def _typed(label: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(.+?)(?=,? \w+=|\)?$|: \w+$)", label))


def _short_names(paths: set[str]) -> dict[str, str]:
    """Two folders of one name stay two."""
    # This kind of path splits at either slash.
    parts = {path: PureWindowsPath(path).parts for path in sorted(paths)}
    taken = {each[0] for each in parts.values() if len(each) == 1}
    short = {}
    for path in (path for path in parts if len(parts[path]) > 1):
        last, number = parts[path][-1], 1
        while (name := last if number == 1 else f"{number}-{last}") in taken:
            number += 1
        taken.add(name)
        # Still a path, so that a folder called cub is not taken for the benchmark.
        short[path] = f"./{name}"
    return short


def _uncut(name: str, paths: list[str]) -> str:
    """A run's name may end in the middle of a path."""
    starts = (at for at in range(len(name)) if any(x.startswith(name[at:]) for x in paths))
    return name[: next(starts, None)] if len(name) >= NAME_LENGTH else name


def without_paths(bundle: Bundle) -> Bundle:
    if not (short := _short_names(set(_paths(bundle)))):
        return bundle
    trials = [replace(each, name=_uncut(each.name, list(short))) for each in bundle.trials]
    # The name of a cell's test holds its data set's path as JSON.
    short |= {
        json.dumps(path)[1:-1]: json.dumps(name)[1:-1]
        for path, name in short.items()
        if json.dumps(path)[1:-1] != path
    }
    pattern = re.compile("|".join(map(re.escape, sorted(short, key=len, reverse=True))))

    def cleared(value: Any) -> Any:
        if isinstance(value, dict):
            return {cleared(key): cleared(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(cleared, value))
        return pattern.sub(lambda x: short[x[0]], value) if isinstance(value, str) else value

    return TypeAdapter(Bundle).validate_python(cleared(asdict(replace(bundle, trials=trials))))
