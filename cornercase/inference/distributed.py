"""Let the ranks of a job take turns at long work, and fail together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from detectron2.utils import comm
from torch import distributed

from ..errors import user_errors, InputError, one_line

T = TypeVar("T")


@cache
def _patient_group() -> Any:
    # The usual groups give up on a rank after 10 or 30 minutes. A dead one is noticed at once.
    return distributed.new_group(backend="gloo", timeout=timedelta(days=30))


def leave() -> None:
    """Wait for all ranks, and close the groups."""
    on_all(lambda: None)
    comm.synchronize()
    # A group that lives until the interpreter ends can abort the process.
    _patient_group.cache_clear()
    distributed.destroy_process_group()


def on_all(work: Callable[[], T]) -> list[T]:
    """Each rank's result, on every rank. If one fails, all raise its error."""
    if comm.get_world_size() == 1:
        return [work()]
    group = _patient_group()
    outcome: tuple[Any, str | None]
    try:
        outcome = (work(), None)
    except user_errors() as error:
        outcome = (None, one_line(error))
    outcomes = comm.all_gather(outcome, group)
    for _, message in outcomes:
        if message is not None:
            raise InputError(message)
    return [result for result, _ in outcomes]


def on_first(work: Callable[[], T]) -> T:
    """The first rank's result, on every rank."""
    result: Any = on_all(lambda: work() if comm.is_main_process() else None)[0]
    return result


def gather(value: T) -> list[T]:
    """All ranks' values on the first rank, and an empty list on the others."""
    return comm.gather(value, 0, _patient_group()) if comm.get_world_size() > 1 else [value]


def deal(shares: Sequence[T]) -> T:
    """This rank's entry of the first rank's list."""
    if comm.get_world_size() == 1:
        return shares[0]
    own: list[Any] = [None]
    given = list(shares) if comm.is_main_process() else None
    distributed.scatter_object_list(own, given, src=0, group=_patient_group())
    return own[0]


@contextmanager
def holding(lock: AbstractContextManager[Any]) -> Iterator[None]:
    """The first rank holds the lock for all."""
    with ExitStack() as stack:
        on_first(lambda: stack.enter_context(lock))
        yield
