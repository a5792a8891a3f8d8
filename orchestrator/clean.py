"""`python -m orchestrator.clean`: what the trials take up, and freeing what no table needs."""

from typing import Annotated

import typer
from rich.filesize import decimal

import orchestrator
from orchestrator.flags import StorageFlag
from trainers.common.cache import cache_root
from trainers.common.commands import run_command
from trainers.common.words import counted
from trainers.storage.disk import DISK
from trainers.storage.trial_folders import DEFAULT_FOLDER

MEANINGS = {
    "needed": "Needed by tables",
    "running": "Running",
    "searched": "Kept for searches, unless you add --searches",
    "registered": "Registered in MLflow",
    "shared": "Kept, as another store or trainers.train may need them",
    "unneeded": "Needed by no table",
    "freed": "Freed",
}


def clean(
    storage: StorageFlag = str(DEFAULT_FOLDER),
    # No variable sets these, so that nothing is ever deleted unasked.
    delete: Annotated[bool, typer.Option("--delete", help="Free what the dry run lists.")] = False,
    searches: Annotated[
        bool, typer.Option("--searches", help="Count searches' other trials as unneeded.")
    ] = False,
) -> None:
    """Show disk use, and list the models that no table needs. Without --delete it is a dry run."""
    trials = orchestrator.clean_store(storage, delete=delete, searches=searches)
    for key, name, state, *sizes in trials.itertuples(index=False):
        if state in ("unneeded", "freed"):
            print(f"{key}  {state:8}  {decimal(sum(sizes)):>9}  {name}")
    for state, meaning in MEANINGS.items():
        if len(some := trials[trials["state"] == state]):
            stored, logged = (decimal(some[x].sum()) for x in ("storage_bytes", "mlflow_bytes"))
            count = counted(len(some), "trial")
            print(f"{meaning}: {count}, {stored} in {storage} and {logged} in MLflow.")
    print(f"The cache: {decimal(DISK.bytes_in(cache_root()))} in {cache_root()}.")
    if "unneeded" in set(trials["state"]):
        print("Nothing was deleted. --delete frees those models. Their scores stay in MLflow.")
    elif "freed" not in set(trials["state"]):
        print("There is nothing to free.")


if __name__ == "__main__":
    run_command(clean)
