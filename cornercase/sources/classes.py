"""What is known of a model's classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import require
from ..io.class_names import NAMES_KEY, find_classes
from ..io.labels import Labels

Names = Sequence[str] | None


def _unknown(count: int | None) -> Names:
    return None


@dataclass(frozen=True)
class ModelClasses:
    """
    Attributes:
        count: None for a model that does not tell.
        stated: by the user or the weights.
        of_training, of_test: given the count, these look up the names of the config's data sets.
            That can take long, so it is done only when they are needed.
        fitted: the names that its decision function was fitted with.
    """

    count: int | None = None
    stated: Sequence[str] = ()
    of_training: Callable[[int | None], Names] = _unknown
    of_test: Callable[[int | None], Names] = _unknown
    fitted: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = self.stated
        require(
            all(isinstance(x, str) for x in names) and len(set(names)) == len(names),
            f"The model's classes ({NAMES_KEY}) must list each name once, as text.",
        )
        require(
            not names or self.count in (None, len(names)),
            f"{NAMES_KEY} names {len(names)} classes, and the model has {self.count}.",
        )

    @cached_property
    def names(self) -> list[str] | None:
        return list(self.stated or self.of_training(self.count) or ()) or None

    def align(self, labels: Labels) -> Labels:
        """The labels with their classes numbered as the model's."""
        if labels.is_aligned:
            return labels
        # A decision function for other classes is refused later, with that reason.
        fits = -1 not in find_classes(labels.class_names or (), self.fitted)
        names = self.names or (self.fitted if fits and len(self.fitted) == self.count else None)
        return labels.in_order_of(names, self.count, is_certain=bool(self.stated))
