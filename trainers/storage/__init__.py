"""Trials' ids, and the files that are kept under them."""
