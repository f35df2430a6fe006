"""Boilerplate detection: text that stays searchable but is excluded from the maps and labels."""

from websom.analysis.boilerplate.detector import find_boilerplate

__all__ = ["find_boilerplate"]
