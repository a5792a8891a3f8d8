"""A user's own methods and backbones.

A plugin is read once into a snapshot. The snapshot is what is hashed, sent to workers and
imported, so an edit during a sweep cannot put new code under an old id. Its code bears the names of
the user's own files.
"""

import ast
import atexit
import importlib
import itertools
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import get_args

from trainers.common import registry
from trainers.common.cache import cache_root
from trainers.common.commits import Commit, find_commit
from trainers.common.digests import digest
from trainers.common.files import atomic
from trainers.common.source_files import digest_of
from trainers.config import Config
from trainers.config.encoder import BackboneName
from trainers.errors import Refusal
from trainers.options import UNSET, options_of
from trainers.plugins.importing import make_importable
from trainers.plugins.meaning import meaning_of

MAX_BYTES = 5_000_000
RESERVED = {*sys.stdlib_module_names, "orchestrator", "search_spaces", "trainers"}


@dataclass(frozen=True)
class Plugin:
    module: str
    folder: Path
    # By the path that an import finds each at.
    sources: dict[str, bytes]
    # What stands for it in ids, where that is not `meaning`.
    known_as: str = ""
    # The user's file behind each of `sources`.
    originals: dict[str, Path] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.sources)

    @cached_property
    def meaning(self) -> str:
        """A digest that only a real edit changes."""
        return digest({path: meaning_of(source) for path, source in self.sources.items()})

    @property
    def identity(self) -> str:
        return self.known_as or self.meaning


_installed: dict[str, Plugin] = {}


def installed() -> list[Plugin]:
    return list(_installed.values())


def behind(*configs: Config) -> list[Plugin]:
    """Those that add the methods or the backbones of these."""
    added = (each for x in configs for each in x.added)
    return [_installed[module] for module in dict.fromkeys(each.plugin for each in added)]


def _source_in(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def users_commit(files: Iterable[Path] = ()) -> Commit | None:
    """Of the repository that holds the installed plugins, or else `files`, or else this folder."""
    running = {x.originals[path]: x.sources[path] for x in installed() for path in x.originals}
    commit = find_commit([*running, *files])
    with suppress(OSError):
        if all(_source_in(file) == source for file, source in running.items()):
            return commit
    # It was edited after it was read, so what runs is not what the commit holds.
    return commit and replace(commit, dirty=True)


def _files_of(folder: Path, name: str) -> list[Path]:
    single = folder / f"{name}.py"
    return [single] if single.is_file() else sorted((folder / name).rglob("[!.]*.py"))


def _imports(source: bytes, path: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source, path)))
    except (SyntaxError, ValueError) as error:
        raise Refusal(f"Cannot read the plugin {path}: {error}.") from error
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}


def read(entry: str, beside: Path = Path()) -> Plugin:
    """`entry` is [folder/]module. It brings what it imports from there or the working directory."""
    module = Path(entry).name.removesuffix(".py")
    top = module.partition(".")[0]
    if top in RESERVED or not top.isidentifier():
        raise Refusal(f"A plugin cannot be imported as {module!r}. Rename it.")
    folders = dict.fromkeys((root / Path(entry).parent).resolve() for root in (beside, Path()))
    folder = next((each for each in folders if _files_of(each, top)), None)
    if folder is None:
        places = " or ".join(map(str, folders))
        raise Refusal(
            f"The plugin {entry} was not found: there is no {top}.py or {top}/ in {places}."
        )
    sources, originals, seen, waiting, size = {}, {}, set(RESERVED), {top}, 0
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        home = folder if _files_of(folder, name) else Path.cwd()
        for path in _files_of(home, name):
            try:
                if (size := size + path.stat().st_size) > MAX_BYTES:
                    raise Refusal(f"The plugin {entry} is over the limit of {MAX_BYTES:,} bytes.")
                source = _source_in(path)
            except OSError as error:
                raise Refusal(f"Cannot read the plugin {path}: {error.strerror}.") from error
            within = path.relative_to(home).as_posix()
            sources[within], originals[within] = source, path
            waiting |= _imports(source, path)
    return Plugin(module, folder, sources, originals=originals)


def _snapshots() -> Path:
    return cache_root() / "plugins"


def earlier_digests(plugin: Plugin) -> list[str]:
    """What a release that hashed the bytes called it, or a snapshot of it with other comments."""
    found = [plugin.digest]
    for root in sorted(_snapshots().glob("*")):
        with suppress(OSError, SyntaxError, ValueError):
            other = replace(plugin, sources={x: (root / x).read_bytes() for x in plugin.sources})
            found += [other.digest] if other.meaning == plugin.meaning else []
    return list(dict.fromkeys(found))


def know_as(plugin: Plugin, earlier: str) -> None:
    """Makes one of `earlier_digests` stand for an installed plugin in ids, or with "" none."""
    _installed[plugin.module] = plugin = replace(plugin, known_as=earlier)
    for known in (registry.METHODS, registry.BACKBONES):
        own = {name: each for name, each in known.items() if each.plugin == plugin.module}
        known.update({name: replace(own[name], digest=plugin.identity) for name in own})


def keep_ids_if(is_stored: Callable[[], bool]) -> None:
    """Gives the plugins the earlier digests under which `is_stored` holds, if there are such."""
    if not (loaded := installed()):
        return
    usual = [each.known_as for each in loaded]
    choices = ([each.known_as, *earlier_digests(each)] for each in loaded)
    for digests in (*itertools.product(*choices), usual):
        for plugin, earlier in zip(loaded, digests, strict=True):
            know_as(plugin, earlier)
        if is_stored():
            return


def _write(plugin: Plugin, root: Path) -> Path:
    for path, source in plugin.sources.items():
        if not (root / path).is_file() or (root / path).read_bytes() != source:
            with atomic(root / path) as draft:
                draft.write_bytes(source)
    return root


def _import(plugin: Plugin) -> ModuleType:
    try:
        root = _write(plugin, _snapshots() / plugin.digest)
    except OSError:
        atexit.register(shutil.rmtree, spare := tempfile.mkdtemp(), ignore_errors=True)
        root = _write(plugin, Path(spare))
    tops = {Path(path).parts[0].removesuffix(".py") for path in plugin.sources}
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]
    make_importable(root, plugin.originals)
    try:
        return importlib.import_module(plugin.module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        names = {str(file): path for path, file in plugin.originals.items()}
        own = [frame for frame in frames if frame.filename in names]
        where = f" ({names[own[-1].filename]}, line {own[-1].lineno})" if own else ""
        raise Refusal(
            f"Importing the plugin {plugin.module} failed{where}: {type(error).__name__}: {error}"
        ) from error


def _is_subclass(found: object, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)


def _check_method(config: type[Config], learner: type) -> None:
    if not isinstance(getattr(config, "method", None), str) or not hasattr(config, "revision"):
        raise Refusal(f'{config.__name__} needs `method = "its_name"` and `revision = 1`.')
    # An option that is no field, or has no Spec, could not be set and would stay out of the id.
    declared = {each.name: each for each in fields(config)}
    loose = [name for name, value in vars(config).items() if isinstance(value, Field)]
    loose += [name for name, each in declared.items() if "spec" not in each.metadata]
    if loose:
        raise Refusal(
            f"{config.__name__}.{loose[0]} must be made with option(), in a class marked "
            "@dataclass(frozen=True, kw_only=True)."
        )
    # This reads and keeps the annotations now: a later plugin may replace their module.
    own, shared = options_of(config), options_of(Config)
    shipped = [options_of(registry.config_of(name)) for name in registry.shipped_methods()]
    for name, option in own.items():
        # One that came with a later release may have been the plugin's, for another purpose.
        later = name in shared and shared[name].spec.omitted_at is not UNSET
        clashes = later and all(option.spec is not each[name].spec for each in shipped)
        if clashes or getattr(config, name) != option.default:
            raise Refusal(
                f"{config.__name__}.{name} is an option already. To change its default, write "
                f'`{name}: TYPE = redeclared(ItsBaseClass, "{name}", DEFAULT)`, or else rename it.'
            )
    if getattr(learner, "transductive", False) and not config.transductive:
        raise Refusal(f"Move `transductive = True` from {learner.__name__} to {config.__name__}.")


def _declared(plugin: Plugin) -> tuple[dict[str, registry.Added], dict[str, registry.Added]]:
    """Its methods and its backbones."""
    # Late: they import torch, which planning needs for nothing but plugins.
    from trainers.backbones.base import Backbone
    from trainers.methods.base import Learner

    module = _import(plugin)
    methods, backbones = getattr(module, "METHODS", {}), getattr(module, "BACKBONES", {})
    if not (
        isinstance(methods, dict)
        and isinstance(backbones, dict)
        and (methods or backbones)
        and all(_is_subclass(c, Config) and _is_subclass(methods[c], Learner) for c in methods)
        and all(_is_subclass(each, Backbone) for each in backbones.values())
    ):
        raise Refusal(
            f"The plugin {plugin.module} must set METHODS = {{ItsConfig: ItsLearner}}, or "
            'BACKBONES = {"name": ItsBackbone}, with subclasses of Config, Learner and Backbone.'
        )
    for config, learner in methods.items():
        _check_method(config, learner)

    def added(*classes: type) -> registry.Added:
        return registry.Added(
            plugin.module, plugin.identity, classes, plugin.meaning, plugin.digest, plugin.sources
        )

    return (
        {config.method: added(config, learner) for config, learner in methods.items()},
        {name: added(each) for name, each in backbones.items()},
    )


def install(plugin: Plugin) -> None:
    """Makes its methods and backbones known in this process, in place of any earlier version's."""
    earlier = _installed.get(plugin.module)
    if earlier and (earlier.digest, earlier.originals) == (plugin.digest, plugin.originals):
        know_as(plugin, plugin.known_as)
        return
    methods, backbones = _declared(plugin)
    for kind, new, known, shipped in (
        ("method", methods, registry.METHODS, registry.shipped_methods()),
        ("backbone", backbones, registry.BACKBONES, get_args(BackboneName)),
    ):
        for name in [name for name in known if known[name].plugin == plugin.module]:
            del known[name]
        if taken := new.keys() & {*known, *shipped}:
            raise Refusal(
                f"The plugin {plugin.module} adds the {kind} {min(taken)!r}, which exists "
                "already. Give it a name of its own."
            )
        known |= new
    _installed[plugin.module] = plugin


def load(entry: str, beside: str | Path = Path()) -> None:
    """Makes a module's methods and backbones known. `entry` is [folder/]module, from `beside`."""
    plugin = read(entry, Path(beside))
    same = (each.known_as for each in installed() if each.meaning == plugin.meaning)
    install(replace(plugin, known_as=next(same, "")))
