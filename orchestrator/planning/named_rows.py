"""Refusing a row or a range that a sweep file names, and that its table lacks."""

from functools import cache

from orchestrator.planning.grid import Grid, as_written, label_of
from orchestrator.planning.selection import Filter
from trainers.common.words import listed
from trainers.errors import Refusal, hint, unknown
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


def _check_tuned_as(written: Grid) -> None:
    searched = {(x.row, x.column) for x in written.cells if x.space and x.space.row == x.row}
    for line in (each for each in written.spec.rows if each.tuned_as):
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


def _check_ranges(grid: Grid, written: Grid) -> None:
    """Refuses a range that would be named in the file, and yet reach no cell."""
    spec, cells = grid.spec, grid.cells + written.cells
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


def check_names(grid: Grid, budget: Budget) -> None:
    spec = grid.spec
    written = cache(lambda: as_written(spec, budget))
    try:
        # A range may be for a row that its method rules out.
        if spec.every_range and not grid.refused:
            _check_ranges(grid, written())
        if any(line.tuned_as for line in spec.rows):
            _check_tuned_as(written())
        if spec.claims or spec.allow_pretrained:
            _check_named_rows(written())
    except Refusal as refusal:
        raise Refusal(f"{spec.name}: {refusal}") from refusal
