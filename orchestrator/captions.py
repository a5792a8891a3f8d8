"""What a reader must know about a table's figures."""

from orchestrator.manifest import Cell, DataSummary, TableManifest

PAPER_BUDGET = "paper"
# Overrides that leave a run as comparable with the paper as it was.
NEUTRAL_OVERRIDES = {"device", "seed"}


def _is_full(data: DataSummary) -> bool:
    return [sum(data.classes), data.images] == data.full_size


def _describe(data: DataSummary) -> str:
    base, validation, novel = data.classes
    counts = (
        f"{base} base, {validation} validation and {novel} novel classes, {data.images:,} images"
    )
    if data.full_size is None:
        return f"{data.title} creatures, not photos ({counts})"
    if _is_full(data):
        return f"{data.title} ({counts})"
    return f"a sample of {data.title} ({counts}; the full set has {data.full_size[1]:,})"


def _comparability(table: TableManifest, data: list[DataSummary]) -> str:
    reasons = []
    if not all(map(_is_full, data)):
        reasons.append("the data is not the full benchmark")
    if table.budget != PAPER_BUDGET:
        reasons.append(f"the {table.budget} budget trains for less")
    if table.overrides.keys() - NEUTRAL_OVERRIDES:
        reasons.append("options are overridden")
    if table.own_options is not None:
        reasons.append("the sweep file is not a shipped one")
    return f"Not comparable with the paper's figures: {'; '.join(reasons)}." if reasons else ""


def caption(table: TableManifest, cells: list[Cell], seeds: int, hardware: list[str]) -> str:
    def option(name: str, unit: str = "") -> str:
        values = dict.fromkeys(cell.options[name] for cell in cells)
        return " or ".join(f"{v:,}{unit}" if isinstance(v, int) else str(v) for v in values)

    data = [table.data[name] for name in dict.fromkeys(str(c.options["dataset"]) for c in cells)]
    interval = (
        "1 seed; the 95% interval is over episodes alone, and seeds can differ by more."
        if seeds == 1
        else f"{seeds} seeds; the 95% interval is Student's t over seeds together with the "
        "episodes' own variance."
    )
    overrides = ", ".join(f"{key}={value}" for key, value in table.overrides.items())
    own = ", ".join(f"{key}={value}" for key, value in (table.own_options or {}).items())
    departures = ", ".join(dict.fromkeys(each for cell in cells for each in cell.departures))
    published = any(cell.published for cell in cells)
    sentences = [
        f"Accuracy (%) on novel classes, {option('ways', '-way')} {option('shots', '-shot')}, over "
        f"{option('test_episodes')} episodes of {option('test_queries')} queries a class.",
        f"Data: {'; '.join(map(_describe, data))}.",
        f"Budget: {table.budget} ({option('train_episodes')} training episodes, "
        f"{option('backbone')} at {option('image_size')} px).",
        interval,
        own and f"Options: {own}.",
        overrides and f"Overrides: {overrides}.",
        f"Hardware: {'; '.join(hardware)}." if hardware else "",
        departures and f"Departures from the paper: {departures}.",
        table.note,
        f"Published figures: {table.citation}." if published else "",
        _comparability(table, data),
    ]
    return " ".join(filter(None, sentences))
