"""Tags that say which sweeps, tables and rows use a trial, and addresses that filter by them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import quote, urlencode, urlsplit

from orchestrator.planning.plan import Plan
from orchestrator.tracking.mlflow_store import TAG_LENGTH, TRIALS, MlflowStore

LOCAL_UI = "http://127.0.0.1:5000"
# Between the rows of one table that a trial serves.
SEPARATOR = " | "


def tag_key(kind: str, name: str) -> str:
    """Such as "table.ablation", of the characters that MLflow takes in a key and in a filter."""
    return f"{kind}.{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:200]}"


def tags_by_trial(plan: Plan) -> dict[str, dict[str, str]]:
    """An earlier stage is in its sweep, but fills no row."""
    trials = {each.id: each.trial for each in plan.evaluations}
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for table in plan.manifest.tables:
        key = tag_key("table", table.name)
        for cell in table.cells:
            for trial in (trials[each] for each in cell.evaluations if each in trials):
                found[trial.id] |= merged(found[trial.id], {key: cell.row})
                for stage in trial.chain:
                    found[stage.id][tag_key("sweep", plan.manifest.sweep)] = "yes"
    return found


def in_a_sweep(tags: Mapping[str, str]) -> bool:
    return any(key.startswith(tag_key("sweep", "")) for key in tags)


def uses_among(tags: Mapping[str, str]) -> dict[str, str]:
    kinds = tag_key("sweep", ""), tag_key("table", "")
    return {key: value for key, value in tags.items() if key.startswith(kinds)}


def merged(held: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str]:
    """Those of `wanted` that add to what is held."""
    both = {
        key: SEPARATOR.join(dict.fromkeys(filter(None, rows)))[:TAG_LENGTH]
        for key, value in wanted.items()
        for rows in [[*held.get(key, "").split(SEPARATOR), *value.split(SEPARATOR)]]
    }
    return {key: value for key, value in both.items() if value and value != held.get(key)}


def table_filter(table: str, budget: str) -> str:
    return f"tags.`{tag_key('table', table)}` != '' AND tags.budget = '{budget}'"


def runs_address(store: MlflowStore, where: str = "", local: str = LOCAL_UI) -> str:
    """Of the UI's list of trials. Without `workflowType` it opens on its GenAI pages."""
    server = urlsplit(store.uri)
    if server.scheme in ("http", "https"):
        # Without any password, since this is printed and sent to colleagues.
        local = f"{server.scheme}://{server.netloc.rpartition('@')[2]}{server.path.rstrip('/')}"
    query = {"workflowType": "machine_learning"} | ({"searchFilter": where} if where else {})
    experiment = store.experiment(TRIALS)
    page = f"experiments/{experiment.experiment_id}/runs" if experiment else "experiments"
    return f"{local}/#/{page}?{urlencode(query, quote_via=quote)}"
