"""Measurements that the manual quotes. They are no part of the package."""
