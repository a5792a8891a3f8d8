"""YAML whose scalars stay text, so that an option's own type decides what `1e-3` or `no` means."""

from pathlib import Path
from typing import Any

import yaml

from trainers.errors import Refusal

SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 1_000_000
MAX_DEPTH = 30
# Keys and values, and their characters, with every alias written out.
MAX_ITEMS = 50_000
MAX_CHARACTERS = 2 * MAX_BYTES


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(
                    f"{name!r} is given twice, on lines {lines[name]} and {line}. Keep one."
                )
            lines[name] = line
        return super().construct_mapping(node, deep)


def _check_limits(text: bytes) -> None:
    """From the parser's events, before anything is built from them."""
    # Items, characters and depth: of each open collection, and of each anchor.
    opened: list[tuple[str | None, list[int]]] = [(None, [0, 0, 0])]
    anchors: dict[str | None, list[int]] = {}
    items = characters = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, [1, 0, 1]))
            size, items = [0, 0, 0], items + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = opened.pop()
            anchors[anchor] = size
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = [1, len(event.value), 0]
            size = anchors.get(event.anchor, [0, 0, 0])
            items, characters = items + size[0], characters + size[1]
        else:
            continue
        around = opened[-1][1]
        around[:] = around[0] + size[0], around[1] + size[1], max(around[2], size[2] + 1)
        if len(opened) - 1 + size[2] > MAX_DEPTH:
            raise yaml.YAMLError(
                f"it nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."
            )
        if items > MAX_ITEMS or characters > MAX_CHARACTERS:
            raise yaml.YAMLError(
                f"with its aliases written out, it is over the limit of {MAX_ITEMS:,} keys and "
                f"values, or of {MAX_CHARACTERS:,} characters. Shorten it, or use fewer aliases."
            )


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Refusal(f"{path} is over the limit of {MAX_BYTES:,} bytes for a YAML file.")
        _check_limits(text := path.read_bytes())
        return yaml.load(text, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise Refusal(f"Cannot read {path}: {error}") from error
