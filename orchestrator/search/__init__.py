"""Searching ranges of options with Optuna, through Tune, on validation classes."""
