"""Where in the user's own code something happened."""

import traceback
from pathlib import Path

import trainers
from trainers import plugins
from trainers.common.files import from_here


def _own_files() -> set[str]:
    return {str(file) for plugin in plugins.installed() for file in plugin.originals.values()}


def place(frame: traceback.FrameSummary, here: Path) -> str:
    return f"{from_here(Path(frame.filename), here)}, line {frame.lineno}, in {frame.name}"


def raised_by_a_plugin(error: BaseException) -> bool:
    files = [each.filename for each in traceback.extract_tb(error.__traceback__)]
    # `exit()` has a frame of its own.
    return [each for each in files if "_sitebuiltins" not in each][-1] in _own_files()


def with_its_place(error: BaseException, here: Path) -> str:
    """One line, with the last place in a plugin that it passed, or else in this project."""
    frames, own = traceback.extract_tb(error.__traceback__), _own_files()
    what = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    if users := [each for each in frames if each.filename in own]:
        return f"{what} ({place(users[-1], here)})"
    package = Path(trainers.__file__).parent
    ours = [each for each in frames if Path(each.filename).is_relative_to(package)]
    return f"{what} ({place(ours[-1], package.parent)})" if ours else what
