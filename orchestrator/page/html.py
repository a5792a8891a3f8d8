"""Filling in the page. Jinja escapes every value, so users' words stay text."""

from collections import Counter
from pathlib import Path

import jinja2

from orchestrator import render, render_claims
from orchestrator.aggregate import Records, Table
from orchestrator.manifest import Manifest
from orchestrator.page.extras import Extras, gather
from orchestrator.page.plots import dot_plots
from orchestrator.store import Store


def to_html(manifest: Manifest, tables: list[Table], records: Records, store: Store | None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        manifest=manifest,
        tables=tables,
        verdicts=Counter(finding.verdict for table in tables for finding in table.findings),
        extras=gather(manifest, records, store) if store else Extras(),
        claims=render_claims,
        grid_of=render.grid_of,
        dot_plots=dot_plots,
    )
