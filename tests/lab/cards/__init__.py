"""Simulated graphics cards as a tree of files. Needs no rights and no running lab."""

from .spec import Card, SpecError, parse
from .tree import write_tree

__all__ = ["Card", "SpecError", "parse", "write_tree"]
