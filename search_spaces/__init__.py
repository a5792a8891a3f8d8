"""The shipped sweeps, budgets, class splits and published figures."""

from pathlib import Path

ROOT = Path(__file__).parent
