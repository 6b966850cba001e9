"""From a run's tables to its selected.txt and its report."""

from collections.abc import Sequence

from .report.page import write_run_report
from .selection.labelled import describe_labelled
from .store.run import REPORT, Run
from .store.selected import write_selected
from .selection.rules import Rule, select


def write_outcome(
    run: Run,
    rule: Rule,
    labelled: Sequence[str] = (),
    opts: Sequence[str] = (),
    *,
    with_report: bool = True,
) -> list[str]:
    """Return what it did. Only new `labelled` images need the model."""
    excluded = describe_labelled(run, labelled, opts) if labelled else None
    selection = select(run.folder, rule, excluded)
    notes = selection.notes + write_selected(run, selection.file_names)
    run.state.update(notes=notes)
    if with_report:
        write_run_report(run, run.folder / REPORT)
    return notes
