"""Settle the classes of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import require
from ..io.class_names import find_classes, same_classes
from ..io.labels import Labels
from ..sources.classes import ModelClasses, Names


@dataclass(frozen=True)
class RunClasses:
    """
    Attributes:
        names: None if nothing names them.
        kept: the model's number for each, if the run keeps only some of the model's classes.
        is_certain: whether the user or the weights gave their order.
    """

    count: int
    names: list[str] | None
    kept: list[int] | None
    is_certain: bool

    def align(self, labels: Labels) -> Labels:
        return labels.in_order_of(self.names, self.count, self.is_certain)


def choose_classes(
    model: ModelClasses, given: Names, earlier: Names, fitted: Names, listed: Names
) -> RunClasses:
    """From the model, `--classes`, the run so far, its decision function and its input's labels."""
    count, stated = model.count, model.stated
    assert count is not None
    if given and len(given) == count:
        # A list can rename the classes. It can't change an order that is known.
        stated = model.names if model.names and same_classes(given, model.names) else given
    witnesses: list[Callable[[], Names]] = [
        *(lambda: stated, lambda: earlier, lambda: model.names, lambda: fitted, lambda: listed),
        lambda: model.of_test(count),
    ]
    names: Sequence[str] = next((x for x in (w() for w in witnesses) if x and len(x) == count), ())
    places = find_classes(given or earlier or fitted or listed or names, names)
    require(
        not given or len(given) == count or (len(given) < count and -1 not in places),
        f"--classes names {len(given or ())} classes, and the model has {count}"
        + (f": {', '.join(names)}." if names else "."),
    )
    kept = sorted(set(places) - {-1})
    if len(kept) in (0, count) or (-1 in places and (earlier or fitted)):
        return RunClasses(count, list(names) or None, None, bool(stated))
    return RunClasses(len(kept), [names[n] for n in kept], kept, bool(stated))
