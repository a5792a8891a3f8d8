"""Which image a name in a user's file means."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from trainers.data.photos.csv_table import plain
from trainers.errors import Refusal

# Label Studio puts this before the name of a file that was uploaded to it.
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def _as_uploaded(name: str) -> str:
    """As Label Studio renames it, but for the prefix."""
    return re.sub(r"[^-\w.]", "", UPLOAD_PREFIX.sub("", plain(name)).replace(" ", "_"))


def _address_path(written: str) -> str:
    """Label Studio names a photo by the address from which it serves it."""
    if local := re.search(r"/local-files/\?d=([^&]*)", written):
        return unquote(local[1])
    return unquote(written.partition("?")[0]) if "://" in written else written


class Finder:
    """A name is a path from one of `starts`. Failing that, it is the end of an image's path."""

    def __init__(self, files: list[Path], starts: list[Path]) -> None:
        self.starts = starts
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self.by_upload_name: dict[str, list[Path]] = defaultdict(list)
        self.by_number: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self.by_upload_name[_as_uploaded(path.name)].append(path)
            if path.stem.isdecimal():
                self.by_number[path.stem.lstrip("0")].append(path)
            self.by_stem[plain(path.stem)].append(path)
            self.by_name[plain(path.name)].append(path)

    def _agreement(self, asked: list[str], image: Path) -> int:
        """In how many last steps, or 0 if they differ in a folder of the data set itself."""
        whole, top = image.absolute(), self.starts[0].absolute()
        same = [a == plain(b) for a, b in zip(asked[::-1], whole.parts[::-1], strict=False)]
        depth = len(whole.parts) - len(top.parts) if whole.is_relative_to(top) else 2
        return [*same, False].index(False) if all(same[:depth]) else 0

    def find(self, written: str) -> Path | None:
        given = Path(_address_path(written).replace("\\", "/"))
        namesakes = self.by_name.get(plain(given.name), [])
        if not namesakes and (alike := self.by_stem.get(plain(given.name))):
            # Written without its ending.
            endings = {image.suffix.lower() for image in alike}
            found = [x for ending in sorted(endings) if (x := self.find(f"{given}{ending}"))]
            return self._only(written, found)
        if not namesakes and (number := re.fullmatch(r"(\d+)([.,]0)?", written)):
            # A spreadsheet took it for a number, and dropped its zeros.
            alike = self.by_number.get(number[1].lstrip("0"), [])
            found = [x for stem in sorted({x.stem for x in alike}) if (x := self.find(stem))]
            return self._only(written, found)
        if not namesakes and (given.parent == Path() or {"upload", "images"} & {*given.parts}):
            alike = self.by_upload_name.get(_as_uploaded(unquote(given.name)), [])
            # Two prefixes that differ are two uploads.
            bare = [x for x in alike if not all(UPLOAD_PREFIX.match(y.name) for y in (x, given))]
            return self._only(written, bare)
        for path in (start / given for start in self.starts):
            with suppress(OSError, ValueError):
                if path.is_file():
                    same = [image for image in namesakes if image.samefile(path)]
                    # Links to one file are still images of their own.
                    return max(same, key=lambda x: x.absolute() == path.absolute(), default=None)
        asked = [plain(step) for step in given.parts if step != ".."]
        lengths = {x: self._agreement(asked, x) for x in namesakes}
        found = [image for image in lengths if lengths[image] == max(1, *lengths.values())]
        return self._only(written, found)

    @staticmethod
    def _only(written: str, found: list[Path]) -> Path | None:
        if len(found) > 1:
            raise Refusal(f"{written} could be {found[0]} or {found[1]}. Give its folder too.")
        return found[0] if found else None
