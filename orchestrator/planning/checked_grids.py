"""A sweep's grids, each checked against the rows and ranges that its file names."""

from collections.abc import Mapping

from orchestrator.planning.grid import Grid, as_written, label_of, methods_of, resolve_grid
from orchestrator.planning.limits import MAX_CELLS
from orchestrator.planning.ranges import check_searchable
from orchestrator.planning.selection import Filter, canonical
from orchestrator.planning.sweep_file import Sweep
from trainers.common.words import listed
from trainers.errors import Refusal, hint, unknown
from trainers.methods import check_option_names
from trainers.training.budgets import Budget


def _check_named_rows(grid: Grid) -> None:
    spec, cells, rows = grid.spec, grid.cells, grid.rows
    for row in (row for row in spec.allow_pretrained if row not in rows):
        raise Refusal(f"allow_pretrained: {unknown('row', row, rows)}")
    for claim in spec.claims:
        for row in (claim.row, *claim.against):
            if any(line.label == row for line in spec.quoted):
                raise Refusal(
                    f"the claim {claim.says!r} names the quoted row {row!r}. A claim is tested on "
                    "shared episodes, so it needs rows that run."
                )
            if row not in rows:
                raise Refusal(
                    f"the claim {claim.says!r} names the row {row!r}, which this table lacks. "
                    f"{hint(row, rows)} To add to another table, use extends."
                )
        own = [cell.configs[0].values() for cell in cells if cell.row == claim.row]
        if own and not claim.inherited:
            Filter(claim.where).check("where", own)


def _check_tuned_as(grid: Grid, budget: Budget) -> None:
    written = as_written(grid.spec, budget)
    searched = {(x.row, x.column) for x in written.cells if x.space and x.space.row == x.row}
    for line in (each for each in grid.spec.rows if each.tuned_as):
        assert line.tuned_as
        if line.tuned_as not in written.rows:
            raise Refusal(f"tuned_as: {unknown('row', line.tuned_as, written.rows)}")
        for cell in written.cells:
            is_its_own = cell.row == (line.label or label_of(line.options))
            if is_its_own and (line.tuned_as, cell.column) not in searched:
                raise Refusal(
                    f"{cell.row!r} is tuned_as {line.tuned_as!r}, which has no search of its own "
                    f"in the column {cell.column!r}."
                )


def _check_ranges(grid: Grid, budget: Budget) -> None:
    """Refuses a range that would be named in the file, and yet reach no cell."""
    spec, cells = grid.spec, grid.cells + as_written(grid.spec, budget).cells
    for name, span in spec.every_range:
        # Together with the other rows that have it, as they may all have inherited it.
        rows = {
            line.label
            for line in spec.rows
            if span in (spec.ranges.get(name), line.ranges.get(name))
        }
        meant = [cell for cell in cells if rows & {None, cell.row}]
        if meant and not any(name in (*x.reach.ranges, *grid.overrides) for x in meant):
            methods = listed(sorted({cell.given["method"] for cell in meant}), "or")
            raise Refusal(
                f"with these options {methods} does not read {name}, or a row or column sets it. "
                "Remove its range."
            )


def read_overrides(given: Mapping[str, str], methods: set[str]) -> dict[str, str]:
    methods = {given["method"]} if "method" in given else methods
    check_option_names(given, methods)
    return {key: canonical(key, given[key], methods) for key in sorted(given)}


def resolve_grids(sweep: Sweep, budget: Budget, given: Mapping[str, str], seeds: int) -> list[Grid]:
    count = seeds * sum(len(spec.rows) * len(spec.columns) for spec in sweep.tables)
    if count > MAX_CELLS:
        raise Refusal(
            f"Cells times seeds make {count:,} evaluations, over the limit of {MAX_CELLS:,}."
        )
    methods = {method for spec in sweep.tables for method in methods_of(spec, budget)}
    overrides = read_overrides(given, methods)
    grids = []
    for spec in sweep.tables:
        try:
            names = [name for name, _ in spec.every_range]
            forced = {overrides["method"]} if "method" in overrides else set()
            check_searchable(names, methods_of(spec, budget) | forced)
            grids.append(resolve_grid(spec, budget, overrides, seeds))
            # A range may be for a row that its method rules out.
            if spec.every_range and not grids[-1].refused:
                _check_ranges(grids[-1], budget)
            if any(line.tuned_as for line in spec.rows):
                _check_tuned_as(grids[-1], budget)
            if spec.claims or spec.allow_pretrained:
                _check_named_rows(as_written(spec, budget))
        except Refusal as refusal:
            raise Refusal(f"{spec.name}: {refusal}") from refusal
    return grids
