"""What a reader must know about a table's figures."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from orchestrator.manifest import SPLIT_FOLDERS, TIMES, Cell, DataSummary, TableManifest
from orchestrator.tables.comparability import comparability, declared_options
from orchestrator.tables.searches import searches
from trainers.common.digests import PIN
from trainers.common.registry import methods_that, shipped_methods
from trainers.common.words import listed, span
from trainers.config import Config
from trainers.explain.kinds import EPISODES, PCK_RADIUS, QUERIES
from trainers.options import options_of, show
from trainers.storage.records import EvaluationRecord

Interval = Literal["seeds", "episodes", "classes", "none"]
MOST_DECIMALS = 6
SCORE_MEANINGS = {
    "coverage": "coverage is the visible parts that lie in a patch",
    "pck": f"pck is the visible parts found within {PCK_RADIUS} of the view's side, and "
    "pck_mean_place the same for always guessing a part's mean place",
    "faithfulness": "lost_ranked is the accuracy lost by greying out what the explanation ranks "
    "highest, lost_random by greying out as much at random, and faithfulness their difference",
}
FEW_PHOTOS = (
    "Intervals and verdicts hold for these test photos alone; with few of them, others could give "
    "figures many points away."
)
PRETRAINED = "A pretrained encoder may have seen the test classes, or these very photos."
ON_IMAGENET = "Where those are ImageNet's, it most likely has, and its figure is never bold."
FROM_INIT = "The weights given as init may have seen the test classes."
TRANSDUCTIVE = "A transductive method sees all of an episode's queries at once; the others do not."
VARIANT = "Our variant of a method is not the one that its paper describes, and reproduces nothing."


def _warnings(cells: list[Cell]) -> list[str]:
    return [
        PRETRAINED if any(cell.pretrained for cell in cells) else "",
        ON_IMAGENET if any(cell.saw_test_classes for cell in cells) else "",
        FROM_INIT if any(PIN in str(cell.options.get("init")) for cell in cells) else "",
    ]


def _of_all_classes(cell: Cell) -> bool:
    return cell.options.get("test_classes") == "all"


def describe(data: DataSummary, by_class: bool) -> str:
    base, validation, novel = data.classes
    classes = f"{base} base, {validation} validation and {novel} novel"
    counts = f"{classes if by_class else sum(data.classes)} classes, {data.images:,} images"
    counts += f"; {data.caveat}" if data.caveat else ""
    if data.own:
        return f"the folder {data.title} ({counts})"
    if data.full_size is None:
        return f"{data.title} creatures, not photos ({counts})"
    if data.has_full_size:
        return f"{data.title} ({counts})"
    kind = "sample" if data.images < data.full_size[1] else "variant"
    return f"a {kind} of {data.title} ({counts}; the full set has {data.full_size[1]:,})"


def _option(cells: list[Cell], name: str, unit: str = "", trained: bool = False) -> str:
    values = dict.fromkeys((cell.options if trained else cell.tested)[name] for cell in cells)
    return " or ".join(f"{v:,}{unit}" if isinstance(v, int) else str(v) for v in values)


def _lengths(cells: list[Cell]) -> str:
    """A recipe may give each stage a length of its own."""
    stages = (x.steps if x.recipe and x.steps else [x.options["train_episodes"]] for x in cells)
    return " or ".join(dict.fromkeys(" then ".join(f"{n:,}" for n in each) for each in stages))


def _what(
    episodic: list[Cell], classifying: list[Cell], data: list[DataSummary], of_times: bool
) -> str:
    tests = []
    if cells := episodic:
        classes = " or ".join(sorted({"all" if _of_all_classes(x) else "novel" for x in cells}))
        size = f"{_option(cells, 'ways', '-way')} {_option(cells, 'shots', '-shot')}"
        tests.append(
            f"{classes} classes, {size}, "
            f"over {_option(cells, 'test_episodes')} episodes of "
            f"{_option(cells, 'test_queries')} queries a class"
        )
    if classifying:
        drawn, given = "a 70/10/20 split of every class", "the data's own split folders"
        splits = sorted({given if SPLIT_FOLDERS in each.caveat else drawn for each in data})
        tests.append(f"the test images of {' or '.join(splits)}")
    if not of_times:
        return f"Accuracy (%) on {', or on '.join(tests)}."
    load = max(float(cell.options["other_load"] or 0) for cell in episodic + classifying)
    return (
        "Wall time of runs that were never resumed, with no other trial on their machine and other "
        f"processes using at most {load:.0%} of its CPUs (a GPU's other users are not seen). "
        f"Training is the last stage, with its validation. Testing is on {', or on '.join(tests)}."
    )


def _training(cells: list[Cell]) -> str:
    """Where it is not of the test's kind."""
    sentences = []
    if any(cell.options[key] != cell.tested[key] for cell in cells for key in ("ways", "shots")):
        ways, shots = (_option(cells, f"{x}s", f"-{x}", trained=True) for x in ("way", "shot"))
        sentences.append(f"Episodes in training are {ways} {shots}.")
    if any(len(cell.datasets) > 1 for cell in cells):
        sentences.append("Across data sets, the first alone trains and validates.")
    return " ".join(sentences)


def _interval(
    table: TableManifest, seeds: list[int], of_times: bool, unit: str, shown: Interval
) -> str:
    """`seeds` holds how many each cell has."""
    several, lone = max(seeds) > 1, min(seeds) == 1
    count = f"{span(seeds)} seed{'s' * several}"
    if table.interim_analyses and max(seeds) > table.interim_analyses[0]:
        count += ", with more where a claim was undecided"
    if shown == "none":
        return f"{count}; intervals are left out."
    if shown != "seeds" and not of_times:
        scope = f"{unit} alone, and seeds can differ by more"
        if shown == "classes":
            scope = f"{'seeds, ' * several}classes and {unit}, where that can be had"
        return f"{count}; an accuracy's 95% interval is over {scope}."
    if of_times:
        student = f"{count}; the 95% interval is Student's t over seeds."
        return student if several else "1 seed, so there is no interval."
    if not several:
        return f"1 seed; the 95% interval is over {unit} alone, and seeds can differ by more."
    exception = f", or over {unit} alone where a cell has one seed" * lone
    return f"{count}; the 95% interval is over seeds and {unit}{exception}."


def _over_classes(widths: Sequence[float], seeds: int) -> str:
    if not widths:
        return ""
    ends = " to ".join(dict.fromkeys(f"±{each:.1f}" for each in (min(widths), max(widths))))
    unseen = ", still for this one seed" if seeds == 1 else ""
    return f"It holds for these test classes. For other classes like them it is {ends}{unseen}."


def _differences(cells: list[Cell]) -> str:
    """Options that rows of one column have at different values, and a method's own settings."""
    values: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    own: dict[str, None] = {}
    for cell in cells:
        declared, said = declared_options(cell), {x.partition("=")[0] for x in cell.departures}
        searched = cell.tuning.ranges if cell.tuning else {}
        for name, value in ((k, v) for k, v in cell.options.items() if k not in searched):
            values[name, cell.column][show(value)] = None
            if name in declared.keys() - options_of(Config).keys() - said:
                own |= {f"{name}={show(value)}": None} if value != declared[name].default else {}
    varied: dict[str, dict[str, None]] = defaultdict(dict)
    for (name, _), found in values.items():
        if len(found) > 1 and name not in ("method", "epoch_images"):
            varied[name] |= found
    words = [f"{name} ({' or '.join(found)})" for name, found in varied.items()]
    words += [each for each in own if each.partition("=")[0] not in varied]
    return f"Set differently for some rows: {', '.join(words)}." if words else ""


def _rates(cells: list[Cell]) -> str:
    """Of the rows that train a stage at another rate than `lr`."""
    found = dict.fromkeys(
        f"{cell.row} {' then '.join(f'{each:g}' for each in cell.rates)}"
        for cell in cells
        if set(cell.rates) - {cell.options["lr"]}
    )
    return f"Learning rates, by stage: {'; '.join(found)}." if found else ""


def _sources(table: TableManifest, cells: list[Cell]) -> list[str]:
    return list(filter(None, dict.fromkeys(cell.citation or table.citation for cell in cells)))


def _departures(table: TableManifest, cells: list[Cell]) -> str:
    """Without a paper behind the table, each method has only its own. A new one has none."""
    if _sources(table, cells):
        found = ", ".join(dict.fromkeys(each for cell in cells for each in cell.departures))
        return found and f"Departures from the paper: {found}."
    shipped = set(shipped_methods()) - set(methods_that(lambda method: method.is_control))
    methods: dict[str, dict[str, None]] = defaultdict(dict)
    for cell, each in ((x, departure) for x in cells for departure in x.departures):
        method, option = str(cell.options["method"]), each.partition("=")[0]
        is_published = method in shipped or cell.recipe or option not in options_of(Config)
        if is_published and not (cell.tuning and option in cell.tuning.ranges):
            methods[each][method] = None
    groups = defaultdict(list)
    for each, names in methods.items():
        groups[listed(list(names))].append(each)
    found = "; ".join(f"{', '.join(each)} ({names})" for names, each in groups.items())
    return found and f"Departures from the methods' own papers: {found}."


def _quotes(table: TableManifest) -> str:
    sources = "; ".join(dict.fromkeys(f"{x.row} from {x.citation}" for x in table.quotes))
    said = f"Quoted, and not run here, so the settings may differ from these: {sources}."
    return said if sources else ""


def _training_length(cells: list[Cell], used: list[EvaluationRecord]) -> str:
    """Of the cells that train."""
    training = [cell for cell in cells if cell.steps]
    took_steps = not used or any(x.best_step or len(x.stage_seconds) > 1 for x in used)
    if not training and took_steps:
        # Manifests before format 5 list no steps.
        idle = methods_that(lambda x: not x.trains and x.first_stage is Config.first_stage)
        training = [x for x in cells if not (_of_all_classes(x) or x.options["method"] in idle)]
    episodic, classifying = ([x for x in training if x.classifies == y] for y in (False, True))
    lengths = [f"{_lengths(episodic)} training episodes"] if episodic else []
    lengths += [f"{_option(classifying, 'epochs')} epochs"] if classifying else []
    return " or ".join(lengths) or "no training"


def _scores(cells: list[Cell]) -> str:
    measures = {cell.measure for cell in cells}
    if not (meanings := [text for name, text in SCORE_MEANINGS.items() if name in measures]):
        return ""
    return (
        f"The other scores (%) are on up to {EPISODES} of those episodes and {QUERIES} queries a "
        f"class: {'; '.join(meanings)}."
    )


def _data_of(table: TableManifest, cells: list[Cell]) -> list[DataSummary]:
    return [table.data[name] for name in dict.fromkeys(x for cell in cells for x in cell.datasets)]


def standing(table: TableManifest, cells: list[Cell], seeds: int) -> list[str]:
    """The caption's warnings, for a reader who may go no further."""
    data = _data_of(table, cells)
    synthetic = any(each.full_size is None and not each.own for each in data)
    sampled = any(each.full_size and each.images < each.full_size[1] for each in data)
    sentences = [
        "The images are synthetic, so this says nothing about photos." if synthetic else "",
        "The data is only a sample of the benchmark." if sampled else "",
        comparability(table, cells, data) if _sources(table, cells) else "",
        "There is one seed, and another could reorder the rows." if seeds == 1 else "",
        *_warnings(cells),
    ]
    return [each for each in sentences if each]


def caption(
    table: TableManifest,
    cells: list[Cell],
    seeds: list[int],
    used: list[EvaluationRecord],
    wide: Sequence[float] = (),
    shown: Interval = "seeds",
) -> str:
    """`seeds` holds how many each cell has, and `wide` their intervals over classes."""
    classifying = [cell for cell in cells if cell.classifies]
    episodic = [cell for cell in cells if not cell.classifies]
    of_times = cells[0].measure in TIMES
    data = _data_of(table, cells)
    by_class = not all(map(_of_all_classes, episodic))
    overrides = ", ".join(f"{key}={value}" for key, value in table.overrides.items())
    own = ", ".join(f"{key}={value}" for key, value in (table.own_options or {}).items())
    hardware = sorted({record.hardware for record in used})
    published = [cell for cell in cells if cell.published]
    recipes = ". ".join(dict.fromkeys(cell.recipe for cell in cells if cell.recipe))
    sentences = [
        _what(episodic, classifying, data, of_times),
        _training(episodic),
        _scores(cells),
        f"Data: {'; '.join(describe(each, by_class) for each in data)}.",
        f"Budget: {table.budget} ({_training_length(cells, used)}, "
        f"{_option(cells, 'backbone')} at {_option(cells, 'image_size')} px).",
        _interval(table, seeds, of_times, "episodes" if episodic else "test images", shown),
        _over_classes(wide, max(seeds)) if shown in ("seeds", "episodes") else "",
        FEW_PHOTOS if any(each.own for each in data) and not of_times else "",
        own and f"Options: {own}.",
        overrides and f"Overrides: {overrides}.",
        recipes and f"Recipes: {recipes}.",
        searches(cells),
        _differences(cells),
        _rates(cells),
        f"Hardware: {'; '.join(hardware)}." if hardware else "",
        _departures(table, cells),
        *_warnings(cells),
        TRANSDUCTIVE if any(cell.transductive for cell in cells) else "",
        VARIANT if any(cell.is_variant for cell in cells) else "",
        table.note,
        f"Published figures: {'; '.join(_sources(table, published))}." if published else "",
        comparability(table, cells, data),
        _quotes(table),
    ]
    return " ".join(filter(None, sentences))
