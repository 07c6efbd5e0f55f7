"""AMD's apt repositories in AMD's layout, filled with small stand-in packages."""

from .repositories import CLASSIC_KEY, NEW_KEY, classic, new_layout

__all__ = ["CLASSIC_KEY", "NEW_KEY", "classic", "new_layout"]
