"""Importing a snapshot as if it were the user's own files, for tracebacks and debuggers."""

import importlib
import linecache
import sys
from collections.abc import Mapping
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

# The user's file behind each file of a snapshot.
_originals: dict[Path, Path] = {}
_folders: set[str] = set()


def original_of(copy: Path) -> Path | None:
    return _originals.get(copy)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source, name = self.get_data(self.path), str(_originals.get(Path(self.path), self.path))
        # With no time, it stands however the file changes, and on a node that lacks the file.
        linecache.cache[name] = len(source), None, decode_source(source).splitlines(True), name
        return self.source_to_code(source, name)


def _finder(folder: str) -> FileFinder:
    if folder not in _folders:
        raise ImportError
    return FileFinder(folder, (_Loader, [".py"]))


def make_importable(root: Path, originals: Mapping[str, Path]) -> None:
    """`originals` holds the user's file for each path within the snapshot at `root`."""
    _originals.update({root / path: file for path, file in originals.items()})
    for folder in {str(root / parent) for path in originals for parent in Path(path).parents}:
        _folders.add(folder)
        sys.path_importer_cache.pop(folder, None)
    if _finder not in sys.path_hooks:
        sys.path_hooks.insert(0, _finder)
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
