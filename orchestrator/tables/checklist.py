"""What a reproducibility checklist asks about some tables, in words, from the record alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from statistics import fmean

from orchestrator.manifest import Cell, DataSummary, TableManifest
from orchestrator.tables.captions import describe
from orchestrator.tables.costs import KINDS, UNFINISHED, Cost, Stored, costs
from orchestrator.tables.searches import extent
from orchestrator.tables.verdicts import Records, done
from orchestrator.tracking.trial_facts import TrialFacts
from trainers.common.words import counted, duration, listed
from trainers.data.datasets import DATA_OPTIONS
from trainers.options import show

UNKNOWN = "not recorded"
# Their values may be paths, which would name the author.
FILE_OPTIONS = (*DATA_OPTIONS, "init", "recipe")
VERSIONS = {"code": "explainable-fewshot", "commit": "explainable-fewshot's commit"}
# A cell's facts by name. The names of its options end in "=".
Facts = dict[str, str]


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    # Each a term, and what there is to say of it.
    entries: list[tuple[str, str]]


def _time(seconds: float) -> str:
    return duration(seconds) if seconds >= 10 else f"{seconds:.1f} s"


def _total(some: Iterable[Cost]) -> str:
    return _time(math.fsum(each.seconds for each in some))


def _compute(found: dict[str, Cost], stored: Stored) -> Section:
    every = list(found.values())
    trials = sum(each.kind != KINDS[-1] for each in every)
    entries = [("Total", f"{_total(every)}, for {counted(trials, 'trial')} and their tests.")]
    for kind in KINDS:
        if some := [each for each in every if each.kind == kind]:
            term = f"{counted(len(some), 'trial')} without a result"
            entries.append((term if kind == UNFINISHED else counted(len(some), kind), _total(some)))
    for hardware in sorted({each.hardware for each in every}):
        some = [each for each in every if each.hardware == hardware]
        entries.append((f"On {hardware or 'hardware that was not recorded'}", _total(some)))
    if others := [each for key, each in stored.by_trial.items() if key not in found]:
        seconds = _time(math.fsum(each.seconds or 0 for each in others))
        said = f"{counted(len(others), 'other trial')} in the same store, of at least {seconds}."
        entries.append(("Not in the total", said))
    return Section(
        "Compute",
        "These are wall times, summed over trials, which may have shared a machine. Each trial "
        "counts once, however many cells, searches and tables use it. Training includes its "
        "validation. Starting up, reading the data and explaining answers are left out.",
        entries,
    )


def _data(tables: list[TableManifest]) -> Section:
    def identity(data: DataSummary) -> tuple[str, str]:
        data = replace(data, title=_short(data.title)) if data.own else data
        return data.title, f"{describe(data, True)}, with the fingerprint {data.fingerprint}"

    found = dict.fromkeys(identity(each) for table in tables for each in table.data.values())
    return Section("Data", "A fingerprint tells one copy of a data set from another.", list(found))


def _software(used: list[TrialFacts]) -> Section:
    entries = []
    for name in dict.fromkeys(name for each in used for name in each.versions):
        counts = Counter(each.versions[name] for each in used if name in each.versions)
        words = [
            version + f" ({counted(count, 'trial')})" * (count < len(used))
            for version, count in counts.items()
        ]
        entries.append((VERSIONS.get(name, name), ", ".join(words)))
    return Section("Software", "" if entries else "No version was recorded.", entries)


def _short(path: str) -> str:
    # This kind of path splits at either slash.
    return PureWindowsPath(path).name or path


def _shown(options: dict[str, str]) -> dict[str, str]:
    return {key: _short(x) if key in FILE_OPTIONS else x for key, x in options.items()}


def _pairs(options: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def _parameters(stages: list[TrialFacts | None]) -> str:
    if not (last := stages[-1]) or last.parameters is None:
        return UNKNOWN
    counts = (x.trained_parameters if x else None for x in stages)
    trained = ", then ".join(UNKNOWN if each is None else f"{each:,}" for each in counts)
    return f"{last.parameters:,} (trained{', by stage' * (len(stages) > 1)}: {trained})"


def _earlier_stages(stages: list[TrialFacts | None], options: dict[str, str]) -> str:
    """Each by the options in which it differs from the row."""
    words = [
        _pairs({k: v for k, v in _shown(x.options).items() if k != "seed" and v != options.get(k)})
        if x
        else UNKNOWN
        for x in stages[:-1]
    ]
    return "; then ".join(each or "the same options" for each in words)


def _search(cell: Cell) -> Facts:
    if not (tuning := cell.tuning):
        return {"Search": "none for this table"}
    facts = {"Search": extent(tuning)}
    if tuning.val_accuracy is not None and not tuning.taken_from:
        facts["Winner"] = (
            f"{_pairs(tuning.winner)}, at {tuning.val_accuracy:.1f}% in validation, of "
            f"{counted(tuning.finished, 'trial')} that ran to the end"
        )
    return facts


def facts_of(cell: Cell, table: TableManifest, records: Records, stored: Stored) -> Facts:
    options = _shown({key: show(value) for key, value in cell.options.items() if key != "seed"})
    results = done(cell, records)
    ran = {each.evaluation_id for each in results}
    seeds = [cell.seed_options(n)["seed"] for n, x in enumerate(cell.evaluations) if x in ran]
    chains = [stored.stages(each, table) for each in results]
    trials = [stage for chain in chains for stage in chain if stage]
    schedule = (f"{n:,} at a rate of {x:g}" for n, x in zip(cell.steps, cell.rates, strict=False))
    found: dict[str, Iterable[str]] = {
        "Seeds": [listed(list(map(show, seeds))) or "none has run"],
        "Parameters": map(_parameters, chains),
        "Steps": [", then ".join(schedule)],
        "Earlier stages": (_earlier_stages(each, options) for each in chains),
        "Training a seed": [_time(fmean(sum(x.stage_seconds) for x in results))] if results else [],
        "Hardware": [*(x.hardware for x in trials), *(x.hardware for x in results)],
        "Commit": (str(each.commit or UNKNOWN) for each in trials),
        "Plugins": [f"{name} {digest}" for x in trials for name, digest in x.plugins.items()]
        or [digest for each in sorted(ran) for digest in stored.plugins.get(each, [])],
    }
    facts = {name: "; ".join(filter(None, dict.fromkeys(each))) for name, each in found.items()}
    if devices := sorted({show(each.options["device"]) for each in results}):
        options["device"] = " or ".join(devices)
    facts = {name: text for name, text in facts.items() if text} | _search(cell)
    return facts | {f"{name}=": value for name, value in options.items() if name not in cell.unread}


def by_scope(cells: dict[tuple[str, str], Facts]) -> dict[tuple[str | None, str | None], Facts]:
    """Each fact once, for the widest of the table, a column, a row and a cell that it holds in."""
    scopes: dict[tuple[str | None, str | None], Facts] = {}
    widest_first: list[Callable[[str, str], tuple[str | None, str | None]]] = [
        lambda row, column: (None, None),
        lambda row, column: (None, column),
        lambda row, column: (row, None),
        lambda row, column: (row, column),
    ]
    left = {place: dict(facts) for place, facts in cells.items()}
    for scope_of in widest_first:
        groups: dict[tuple[str | None, str | None], list[Facts]] = {}
        for place, facts in left.items():
            groups.setdefault(scope_of(*place), []).append(facts)
        for scope, (first, *others) in groups.items():
            shared = {k: v for k, v in first.items() if all(x.get(k) == v for x in others)}
            scopes |= {scope: shared} if shared else {}
            for facts in (first, *others):
                for name in shared:
                    del facts[name]
    return scopes


def _in_words(facts: Facts) -> str:
    options = {name[:-1]: value for name, value in facts.items() if name.endswith("=")}
    named = {name: value for name, value in facts.items() if not name.endswith("=")}
    named |= {"Options": _pairs(options)} if options else {}
    return " ".join(f"{name}: {value}." for name, value in named.items())


def _table(table: TableManifest, records: Records, stored: Stored) -> Section:
    cells = {
        (cell.row, cell.column): facts_of(cell, table, records, stored)
        for cell in table.cells
        if any(cell.evaluations)
    }
    entries = []
    for (row, column), facts in by_scope(cells).items():
        term = f"{'Every row' if row is None else row}{'' if column is None else f', in {column}'}"
        entries.append((term, _in_words(facts)))
    for row, citation in dict.fromkeys((each.row, each.citation) for each in table.quotes):
        entries.append((row, f"Quoted from {citation}. Nothing here applies to it."))
    # Manifests before format 6 do not say which those are.
    knows_unread = all(cell.unread for cell in table.cells)
    unread = "are left out" if knows_unread else "may be listed too"
    introduction = (
        f"It ran at the {table.budget} budget. A cell has all that is listed for every row, for "
        "its column, for its row and for itself. "
        f"Options that a method does not read {unread}. {table.note}"
    )
    return Section(table.title, introduction.strip(), entries)


def checklist(tables: list[TableManifest], records: Records, stored: Stored) -> Iterator[Section]:
    found = costs(tables, records, stored)
    yield _compute(found, stored)
    yield _data(tables)
    yield _software([stored.by_trial[each] for each in sorted(found) if each in stored.by_trial])
    yield from (_table(each.named_for_its_data(), records, stored) for each in tables)
