"""Match classes by name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

NAMES_KEY = "CORNER_CASE.CLASS_NAMES"


def find_classes(names: Iterable[str], known: Sequence[str]) -> list[int]:
    """Each name's index in `known`, or -1. Case and spacing only break ties."""
    exact, loose = list(known), list(map(plain_name, known))

    def find(name: str) -> int:
        if exact.count(name) == 1:
            return exact.index(name)
        return loose.index(plain_name(name)) if loose.count(plain_name(name)) == 1 else -1

    return list(map(find, names))


def plain_name(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def same_classes(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether two lists differ at most in order and spelling."""
    return sorted(find_classes(a, b)) == list(range(len(b)))
