"""Bring a run's tables up to date with its input, on all ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from detectron2.utils import comm

from .. import provenance
from ..data.class_names import of_config
from ..decision import DecisionFunction
from ..engine.team import deal, on_all, on_first
from ..errors import require
from ..evaluation.judging import Judge
from .chunks import Chunk, ChunkWriter, plan
from .detector import Detector, Recipe
from .inputs import DEFAULT_EVERY, Item, Source
from .joining import as_listed, join, known_images
from .run import Run

_FAILURE_SHARE, _FAILURE_COUNT = 0.01, 20


@dataclass(frozen=True)
class Options:
    """
    Attributes:
        decision: a decision file. A run keeps the one that it has.
        force: use it even if it was fitted for another model or settings.
        replace_decision: judge a run's objects again if it has another.
        class_names: in place of those of the data set, the decision file or the config.
        every: the step between the frames of a video.
        max_failures: how many images may be unreadable; None for 1% or 20, whichever is more.
    """

    decision: Path | None = None
    force: bool = False
    replace_decision: bool = False
    class_names: list[str] | None = None
    every: int = DEFAULT_EVERY
    max_failures: int | None = None


def mine(
    run: Run,
    source: Source,
    detector: Detector,
    recipe: Recipe,
    options: Options,
    check_names: Callable[[list[str] | None], None] = lambda _: None,
) -> int:
    """Return how many images the model saw. The caller holds the run's lock.

    Only the first rank's `source` needs its files. `check_names` sees the class names before
    anything is written, and may refuse them.
    """
    items: list[Item] = []
    shares: list[list[Chunk]] = []

    def prepare() -> None:
        identity, names = _identify(run, source, detector, options)
        check_names(names)
        start = run.begin(identity, recipe, names)
        if options.decision is not None:
            run.keep_decision(options.decision, options.replace_decision)
        frame_counts = run.state.read().get("frame_counts", {})
        items.extend(map(source.with_record, source.items(options.every, frame_counts)))
        run.state.update(frame_counts=frame_counts)
        chunks, ranks = plan(items, known_images(run).stamps(), start), comm.get_world_size()
        # A rank's chunks are neighbours, so that it decodes few videos.
        cuts = [len(chunks) * rank // ranks for rank in range(ranks + 1)]
        shares.extend(chunks[cuts[rank] : cuts[rank + 1]] for rank in range(ranks))

    def work() -> int:
        require(run.state.read(), f"All ranks must see {run.folder}; use a shared disk.")
        run.use(detector)
        return ChunkWriter(run, detector, source.labels).write(own)

    def finish() -> None:
        known = as_listed(known_images(run), items, source.is_folder)
        _require_few_failures(known.images, options.max_failures)
        join(run, known)

    on_first(prepare)
    own = deal(shares)
    mined = sum(on_all(work))
    on_first(finish)
    return mined


def _identify(
    run: Run, source: Source, detector: Detector, options: Options
) -> tuple[dict[str, Any], list[str] | None]:
    """What must be the same at every start, and the class names."""
    require(options.every >= 1, f"--every must be at least 1, not {options.every}.")
    made_by, labels, count = detector.model.provenance(), source.labels, detector.model.num_classes
    decision = DecisionFunction.load(options.decision) if options.decision else None
    listed = labels.class_names if labels else None
    if labels is not None and labels.labelled:
        labels.require_classes(count)
        made_by |= Judge.from_config(detector.cfg).provenance()
        require(
            not options.class_names or listed in (None, options.class_names),
            f"--classes differs from the classes of {labels.source}.",
        )
    given = options.class_names
    require(
        given is None or len(given) == count,
        f"--classes names {len(given or ())} classes, and the model has {count}.",
    )
    fitted = decision.provenance.get(provenance.CLASS_NAMES) if decision else None
    known = [given, listed, fitted, run.state.read().get("class_names")]
    names = next((x for x in known if x and len(x) == count), None)
    names = names or of_config(detector.cfg, count)
    if decision is not None and not options.force:
        named = {provenance.CLASS_NAMES: list(names)} if names else {}
        provenance.require_match(decision.provenance, made_by | named, "--force")
    identity = {"input": source.name, "--every": options.every, "provenance": made_by}
    return identity, names and list(names)


def failures(images: pa.Table) -> pa.Table:
    return images.filter(images["reason"].is_valid())


def _require_few_failures(images: pa.Table, limit: int | None) -> None:
    failed = failures(images)
    limit = max(int(_FAILURE_SHARE * len(images)), _FAILURE_COUNT) if limit is None else limit
    examples = "".join(f"\n  {reason}" for reason in failed["reason"][:3].to_pylist())
    require(pc.any(pc.equal(images["status"], "ok")).as_py(), f"No image could be read:{examples}")
    require(
        len(failed) <= limit,
        f"{len(failed)} of {len(images)} images could not be read, such as:{examples}\n"
        "The rest is kept. Start again once the storage is back, or accept them with "
        f"--max-failures {len(failed)}.",
    )
