"""A package's public names, imported at first use so that `--help` waits for no heavy library."""

import pkgutil
from collections.abc import Callable, Mapping


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module-level `__getattr__`. `homes` gives each name's MODULE, or MODULE:NAME."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return pkgutil.resolve_name(home if ":" in (home := homes[name]) else f"{home}:{name}")

    return find
