"""`python -m orchestrator.ui`: MLflow's UI on this folder's store, opened at the trials."""

import os
import socket
import sys
from typing import Annotated

import typer

from trainers.common.commands import run_command
from trainers.errors import Refusal

HOST = "127.0.0.1"
# With one worker and no job runner, it starts several times as fast. It reports to nobody.
SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def ui(
    port: Annotated[int, typer.Option(envvar="FEWSHOT_PORT", metavar="N", min=1, max=65535)] = 5000,
) -> None:
    """Browse the runs in MLflow, until Ctrl-C."""
    # Late, so that --help does not wait for MLflow.
    from orchestrator.tracking.mlflow_store import MlflowStore
    from orchestrator.tracking.table_tags import runs_address

    store = MlflowStore()
    if store.file and not store.file.exists():
        raise Refusal(f"There is no store at {store.file}. Run a sweep in this folder first.")
    # The folder may have moved since its last sweep.
    store.prepare_for_writing()
    address = runs_address(store, local=f"http://{HOST}:{port}")
    if store.uri.startswith(("http://", "https://")):
        print(f"Open {address}")
        return
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise Refusal(f"Port {port} is not free: {error.strerror}. Use --port.") from error
    print(f"In a few seconds, open {address}", flush=True)
    flags = ["--host", HOST, "--port", str(port), "--workers", "1"]
    # Not as a flag, which would show a database's password to every user of the machine.
    settings = SETTINGS | dict(os.environ) | {"MLFLOW_BACKEND_STORE_URI": store.uri}
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "ui", *flags], settings)


if __name__ == "__main__":
    run_command(ui)
