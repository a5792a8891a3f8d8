"""Each of a user's sweep files has a name of its own in a store, and so under `results/`.

That is the file's name, unless another file has it. Then its folder's name goes in front. A store
knows a file by its place, and one that has moved by its content and its data.
"""

import itertools
import json
import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mlflow.entities import Run, RunTag

from orchestrator.manifest import Manifest, TableManifest
from orchestrator.planning.sources import Sources, content_of
from orchestrator.planning.sweep_file import TableSpec, shipped_names
from orchestrator.tracking.mlflow_store import IMPORTED_TAG, MlflowStore, long_tags, read_long_tags
from trainers.common.formats import check_format
from trainers.data.datasets import DATA_OPTIONS, is_own
from trainers.options import spelled

FILES_TAG = "record.files"
FILES_FORMAT = 1
# A manifest may spell these otherwise than the file that set them.
RESPELLED = ("init", "precision", "milestones")


@dataclass(frozen=True)
class KnownFile:
    name: str
    # From the database's folder, so that the two can move together. Absolute for a server.
    place: str
    content: str
    # The fingerprints of the user's own data.
    data: list[str]
    host: str


def names_its_files(run: Run) -> bool:
    return FILES_TAG in run.data.tags


def _files_of(run: Run) -> Iterator[KnownFile]:
    for content in map(json.loads, read_long_tags(run.data.tags, FILES_TAG)):
        check_format(content["format"], FILES_FORMAT, "A sweep's list of files")
        yield from (KnownFile(**each) for each in content["files"])


def _could_make(spec: TableSpec, table: TableManifest) -> bool:
    held = {(key, spelled(value)) for cell in table.cells for key, value in cell.options.items()}
    lines = (spec.options, *(line.options for line in spec.rows + spec.columns))
    given = {
        (key, spelled(value))
        for options in lines
        for key, value in options.items()
        # A budget may replace a benchmark.
        if key not in (*RESPELLED, *table.overrides) and (key not in DATA_OPTIONS or is_own(value))
    }
    sets_no_more = (table.own_options or {}).keys() <= spec.options.keys()
    return table.title == spec.title and given <= held and sets_no_more


class Names:
    def __init__(self, store: MlflowStore) -> None:
        self.home = store.file.resolve().parent if store.file else None
        self.stored = store.sweep_runs()
        self.known: dict[str, KnownFile] = {}
        for each in (each for run, _ in self.stored for each in _files_of(run)):
            self.known.setdefault(each.name.lower(), each)

    def _place(self, file: Path) -> str:
        home = self.home
        is_near = home and home.anchor == file.anchor
        return Path(os.path.relpath(file, home) if is_near else file).as_posix()

    def _path(self, known: KnownFile) -> Path:
        return ((self.home or Path()) / known.place).resolve()

    def file_of(self, name: str) -> Path | None:
        return self._path(known) if (known := self.known.get(name.lower())) else None

    def _at(self, file: Path) -> str | None:
        return next((x.name for x in self.known.values() if x.place == self._place(file)), None)

    def _gone(self, file: Path) -> list[KnownFile]:
        """Those that may have become this one."""
        namesakes = (each for each in self.known.values() if Path(each.place).stem == file.stem)
        return [each for each in namesakes if not self._path(each).exists()]

    def _of_unknown_files(self, name: str) -> list[TableManifest]:
        """From a release that kept only the file's name. The latest comes first."""
        return [
            table
            for run, manifest in self.stored
            if not (names_its_files(run) or IMPORTED_TAG in run.data.tags)
            for table in manifest.tables
            if table.name == name and table.own_options is not None
        ]

    def _new_name(self, file: Path, spec: TableSpec | None) -> str:
        is_here, earlier = file.parent == Path.cwd().resolve(), self._of_unknown_files(file.stem)
        if earlier:
            is_free = is_here or not spec or _could_make(spec, earlier[0])
        else:
            is_free = file.stem.lower() not in shipped_names()
        if is_free and file.stem.lower() not in self.known:
            return file.stem
        longer = f"{'own' if is_here else file.parent.name}-{file.stem}"
        taken = {*self.known, *shipped_names()}
        taken |= {x.name.lower() for _, manifest in self.stored for x in manifest.tables}
        choices = itertools.chain([longer], (f"{longer}-{n}" for n in itertools.count(2)))
        return next(each for each in choices if each.lower() not in taken)

    def claim(self, manifest: Manifest, sources: Sources) -> tuple[Manifest, list[RunTag]]:
        """The manifest under its files' names, and the tags that keep those names for them."""
        data = sorted({x.fingerprint for t in manifest.tables for x in t.data.values() if x.own})
        files, host = {}, socket.gethostname()
        for file, content in sources.contents.items():
            moved = (
                each.name
                for each in self._gone(file)
                # What a server was told of another machine's files cannot be checked from here.
                if (each.content, each.data) == (content, data) and (self.home or each.host == host)
            )
            name = self._at(file) or next(moved, None)
            name = name or self._new_name(file, sources.tables.get(file))
            files[file] = KnownFile(name, self._place(file), content, data, host)
            self.known[name.lower()] = files[file]
        if not sources.file:
            return manifest, []
        renamed = {spec.name: files[file].name for file, spec in sources.tables.items()}
        named = replace(
            manifest,
            sweep=files[sources.file].name,
            tables=[replace(x, name=renamed.get(x.name, x.name)) for x in manifest.tables],
            left_out=[renamed.get(each, each) for each in manifest.left_out],
        )
        listing = {"format": FILES_FORMAT, "files": list(map(asdict, files.values()))}
        return named, long_tags(FILES_TAG, json.dumps(listing))

    def find(self, file: Path) -> str:
        """The name under which a file's tables are stored, if they are. The file may be gone."""
        if name := self._at(found := file.resolve()):
            return name
        gone = self._gone(found)
        same = [each for each in gone if each.content == content_of(found)]
        if likely := same or (gone if len(gone) == 1 else []):
            return likely[0].name
        is_only_a_name = file.parent == Path() and not file.exists()
        return file.stem if is_only_a_name or file.stem.lower() not in self.known else str(file)

    def as_seen_from(self, sources: Sources) -> tuple[list[Manifest], Callable[[Path], str]]:
        """The stored manifests, and each file's name among them.

        Of the tables that an earlier release kept under a file's name, it sees those that it could
        have made.
        """
        names, renamed = dict[Path, str](), dict[int, str]()
        for file, spec in sources.tables.items():
            earlier = self._of_unknown_files(spec.name)
            if not (own := [each for each in earlier if _could_make(spec, each)]):
                continue
            is_known = self._at(file) or self._gone(file)
            names[file] = self.find(file) if is_known else self._new_name(file, spec)
            if names[file] != spec.name or file.parent != Path.cwd().resolve():
                # No file has the empty name.
                renamed |= dict.fromkeys(map(id, earlier), "")
                renamed |= dict.fromkeys(map(id, own), names[file])
        manifests = [
            replace(each, tables=[replace(x, name=renamed.get(id(x), x.name)) for x in each.tables])
            for _, each in self.stored
        ]
        return manifests, lambda file: names.get(file.resolve()) or self.find(file)
