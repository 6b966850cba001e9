"""From a run's tables to its selected.txt and its report."""

from collections.abc import Sequence

from ..files import write_text
from ..report.page import write_run_report
from .labelled import describe_labelled
from .run import Run
from .selection import Rule, select

SELECTED, REPORT = "selected.txt", "report.html"


def write_outcome(
    run: Run,
    rule: Rule,
    labelled: Sequence[str] = (),
    opts: Sequence[str] = (),
    *,
    with_report: bool = True,
    with_masks: bool = True,
) -> list[str]:
    """Return what it did. Only `with_masks` and new `labelled` images need the model."""
    excluded = describe_labelled(run, labelled, opts) if labelled else None
    selection = select(run.folder, rule, excluded)
    run.state.update(notes=selection.notes)
    write_text(run.folder / SELECTED, "".join(f"{name}\n" for name in selection.file_names))
    if with_report:
        write_run_report(run, run.folder / REPORT, run.detector(opts) if with_masks else None)
    return selection.notes
