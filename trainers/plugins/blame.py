"""Where in the user's own code something happened."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trainers
from trainers import plugins
from trainers.common.files import from_here
from trainers.config import Config
from trainers.plugins.importing import original_of


def _own_files() -> set[str]:
    return {str(file) for plugin in plugins.installed() for file in plugin.originals.values()}


def place(frame: traceback.FrameSummary, here: Path) -> str:
    return f"{from_here(Path(frame.filename), here)}, line {frame.lineno}, in {frame.name}"


def raised_by_a_plugin(error: BaseException) -> bool:
    files = [each.filename for each in traceback.extract_tb(error.__traceback__)]
    # `exit()` has a frame of its own.
    return [each for each in files if "_sitebuiltins" not in each][-1] in _own_files()


def _frames(error: BaseException | None) -> list[traceback.FrameSummary]:
    """With those of the errors that it was raised from, the innermost last."""
    return [*traceback.extract_tb(error.__traceback__), *_frames(error.__cause__)] if error else []


def _classes(config: Config, here: Path) -> Iterator[str]:
    for added in config.added:
        # A plugin may pair its config with a learner that it only imports.
        for each in added.classes[::-1]:
            with suppress(OSError, TypeError):
                if file := original_of(Path(inspect.getfile(each))):
                    line = inspect.getsourcelines(each)[1]
                    yield f"{each.__name__} at {from_here(file, here)}, line {line}"
                    break


def in_a_plugin(error: BaseException, here: Path) -> str:
    """The last place there that it passed, if any."""
    own = _own_files()
    return next((place(x, here) for x in reversed(_frames(error)) if x.filename in own), "")


def with_its_place(error: BaseException, config: Config, here: Path) -> str:
    """One line. An error that passed no plugin is placed in this project, and by their classes."""
    what = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    package = Path(trainers.__file__).parent
    ours = [x for x in _frames(error) if Path(x.filename).is_relative_to(package)]
    near = [*(place(x, package.parent) for x in ours[-1:]), *_classes(config, here)]
    where = in_a_plugin(error, here) or ", with ".join(near)
    return f"{what} ({where})" if where else what
