"""Read a list of class names as users write it."""

import os
import re
from pathlib import Path

from ..errors import require
from .coco import CocoFile
from .files import read_lines

_NUMBERED = re.compile(r"[\"']?(\d{1,9})[\"']?\s*([:=,;.)\t ])\s*(\S.*)")
_QUOTED = re.compile(r"([\"'“‘])(.*)[\"'”’]")  # noqa: RUF001
_ITEM = re.compile(r"""\s*((?:["']?\d+["']?\s*:\s*)?(?:"[^"]*"|'[^']*')|[^,]*?)\s*(?:,|$)""")
# What stands before a list in Python or YAML: `names:`, or `CLASSES = [`.
_HEADING = re.compile(r"(?i)^(\w*(names|classes|labels)\s*[:=]\s*)?[\[({]?")


def read_class_list(text: str) -> list[str]:
    """From names with commas between them, a file with one a line, or a COCO file."""
    if text.lower().endswith(".json"):
        return CocoFile(text).class_names
    is_file = os.path.isfile(text) or text.lower().endswith((".txt", ".names"))
    lines = [x for x in read_lines(Path(text)) if x[0] != "#"] if is_file else [text.strip()]
    whole = "\n".join(lines)
    heading = _HEADING.match(whole)
    assert heading is not None
    whole = whole[heading.end() : -1 if heading[0].endswith(("[", "(", "{")) else None].strip()
    items = whole.split("\n") if "\n" in whole else _ITEM.findall(whole.rstrip(","))[:-1]
    items = [item.removeprefix("- ").rstrip(",;").strip() for item in items]
    names = [_unquoted(item) for item in _without_numbers(list(map(_unquoted_line, items)))]
    require(
        names and all(names) and len(set(names)) == len(names),
        "--classes has an empty or repeated name.",
    )
    return names


def _unquoted(text: str) -> str:
    return (found[2] if (found := _QUOTED.fullmatch(text)) else text).strip()


def _unquoted_line(text: str) -> str:
    """`"0": "car"` starts and ends with a quote too."""
    return text if text.count(text[:1]) > 2 else _unquoted(text)


def _without_numbers(items: list[str]) -> list[str]:
    """In the order of their numbers, if all have one. `30 km/h` and `50 km/h` are names."""
    found = [match for match in map(_NUMBERED.fullmatch, items) if match]
    numbers = sorted(int(match[1]) for match in found)
    counts_up = numbers in (list(range(len(items))), list(range(1, len(items) + 1)))
    if len(found) < len(items) or not (counts_up or all(x[2] in ":=" for x in found)):
        return items
    return [match[3] for match in sorted(found, key=lambda match: int(match[1]))]
