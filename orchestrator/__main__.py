"""The `fewshot` command, whose subcommands are the `python -m` commands."""

from orchestrator.appendix import appendix
from orchestrator.clean import clean
from orchestrator.report import report
from orchestrator.status import status
from orchestrator.sweep import sweep
from orchestrator.ui import ui
from trainers.check import check
from trainers.common.commands import run_commands
from trainers.doctor import doctor
from trainers.export import export
from trainers.fit import fit
from trainers.label import label
from trainers.predict import predict
from trainers.train import train


def main() -> None:
    run_commands(
        [
            *(sweep, report, appendix, status, clean, ui),
            *(train, check, label, fit, predict, export, doctor),
        ],
        "Explainable few-shot learning: run the papers' tables, or classify your own photos.",
    )


if __name__ == "__main__":
    main()
