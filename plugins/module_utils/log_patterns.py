"""Tries many patterns on many lines quickly."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Iterable
from typing import Generic, TypeVar

Meaning = TypeVar("Meaning")

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NOT_LETTERS = bytes(set(range(256)) - set(string.ascii_letters.encode()))


def _letters(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LOWER, _NOT_LETTERS)


def _longest(text: str) -> bytes:
    return max(map(_letters, re.split(r"[\0.^$+]|.?(?:[?*]|\{[\d,]*\})", text)), key=len)


def keywords(pattern: str) -> list[bytes]:
    """Runs of letters, one of which every match holds. They are as long as the pattern allows."""
    text = re.sub(r"\[[^\]]*\]", "\0", re.sub(r"\\.", "\0", pattern))
    choices: list[list[bytes]] = []
    # From the innermost groups outwards, until only the pattern's own groups are left.
    while inner := re.search(r"\(([^()]*)\)([?*{]?)", text):
        before = text[: inner.start()]
        if before.count("(") == before.count(")") and not inner[2] and not inner[1].startswith("?"):
            choices.append([_longest(choice) for choice in inner[1].split("|")])
        text = f"{before}\0{inner[2]}{text[inner.end() :]}"
    if "|" in text:
        return [_longest(choice) for choice in text.split("|")]
    return max([[_longest(text)], *choices], key=lambda words: min(map(len, words)))


class Patterns(Generic[Meaning]):
    """Patterns ignore letter case.

    A log repeats a few sentences with other numbers in them, so which patterns can match is worked out once for
    each sequence of letters.
    """

    def __init__(self, meanings: Iterable[tuple[str, Meaning]]) -> None:
        meanings = list(meanings)
        self._all = [(re.compile(text, re.IGNORECASE), meaning) for text, meaning in meanings]
        self._words = [(word, number) for number, (text, _) in enumerate(meanings) for word in keywords(text)]
        self._for_letters = functools.lru_cache(maxsize=2048)(self._select)

    def _select(self, letters: bytes) -> list[tuple[re.Pattern[str], Meaning]]:
        return [self._all[number] for number in sorted({number for word, number in self._words if word in letters})]

    def candidates(self, line: str) -> list[tuple[re.Pattern[str], Meaning]]:
        return self._for_letters(_letters(line))
