"""Bring a run's tables up to date with its input, on all ranks."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from detectron2.utils import comm

from ..store import provenance
from ..io.class_names import same_classes
from ..sources.classes import ModelClasses, of_datasets
from ..decision import DecisionFunction
from .distributed import deal, on_all, on_first
from ..errors import require
from ..method.matching import Matcher
from .worker import Chunk, ChunkWriter, plan
from cornercase_d2.source import Detector, Recipe
from .inputs import DEFAULT_EVERY, PARTIAL, Item, Source, scan_key, scan_videos
from .joining import as_listed, join, known_images
from .moving import find_move, follow
from ..store.run import Run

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
    videos: list[list[str]] = []
    shares: list[list[Chunk]] = []
    ranks, classes = (
        comm.get_world_size(),
        on_first(lambda: _classes(run, source, detector, options)),
    )
    if source.labels is not None and source.labels.labelled:
        source.labels.require_exhaustive()
        source = replace(source, labels=classes.align(source.labels))

    def begin() -> int:
        identity = _identify(source, detector, options, classes.names)
        check_names(classes.names)
        if move := find_move(run, source):
            run.require_origin(identity["provenance"])
            follow(run, source, *move)
        start = run.begin(identity, recipe, classes.names)
        if options.decision is not None:
            run.keep_decision(options.decision, options.replace_decision)
        scans = run.state.read().get("videos", {})
        new = [path for path in source.videos() if scan_key(path) not in scans]
        videos.extend(new[rank::ranks] for rank in range(ranks))
        return start

    def divide() -> None:
        scans = run.state.read().get("videos", {}) | dict(ChainMap(*scanned))
        # One that has no frame is tried again at the next start.
        run.state.update(videos={key: scan for key, scan in scans.items() if scan[0]})
        items.extend(map(source.with_record, source.items(options.every, scans)))
        chunks = plan(items, known_images(run).stamps(), start)
        # A rank's chunks are neighbours, so that it decodes few videos.
        cuts = [len(chunks) * rank // ranks for rank in range(ranks + 1)]
        shares.extend(chunks[cuts[rank] : cuts[rank + 1]] for rank in range(ranks))

    def work(own: list[Chunk]) -> int:
        require(run.state.read(), f"All ranks must see {run.folder}; use a shared disk.")
        run.use(detector)
        return ChunkWriter(run, detector, source.labels).write(own)

    def finish() -> None:
        known = as_listed(known_images(run), items, source.is_folder)
        _require_few_failures(known.images, options.max_failures)
        join(run, known, source.labels)

    start = on_first(begin)
    scanned = on_all(partial(scan_videos, deal(videos)))
    on_first(divide)
    mined = sum(on_all(partial(work, deal(shares))))
    on_first(finish)
    return mined


def _classes(run: Run, source: Source, detector: Detector, options: Options) -> ModelClasses:
    """By the best witness: the user, the checkpoint, and so on down to the config's test set."""
    cfg, count, given = detector.cfg, detector.model.num_classes, options.class_names
    require(
        given is None or len(given) == count,
        f"--classes names {len(given or ())} classes, and the model has {count}.",
    )
    stated = cfg.CORNER_CASE.CLASS_NAMES
    if given:
        # A list can rename the classes. It can't change an order that is known.
        known = stated or of_datasets(cfg.DATASETS.TRAIN, count) or []
        stated = known if same_classes(given, known) else given
    if stated:
        return ModelClasses(count, stated)
    fitted = DecisionFunction.load(options.decision).provenance if options.decision else {}
    witnesses: list[Callable[[], Any]] = [
        lambda: run.state.read().get("class_names"),
        lambda: of_datasets(cfg.DATASETS.TRAIN, count),
        lambda: fitted.get(provenance.CLASS_NAMES),
        lambda: source.labels and source.labels.class_names,
        lambda: of_datasets(cfg.DATASETS.TEST, count),
    ]
    names = next((x for x in (witness() for witness in witnesses) if x and len(x) == count), ())
    return ModelClasses(count, likely=names)


def _identify(
    source: Source, detector: Detector, options: Options, names: list[str] | None
) -> dict[str, Any]:
    """What must be the same at every start."""
    require(options.every >= 1, f"--every must be at least 1, not {options.every}.")
    made_by = detector.model.provenance()
    if source.labels is not None and source.labels.labelled:
        made_by |= Matcher.from_config(detector.cfg).provenance()
    if options.decision is not None and not options.force:
        named = {provenance.CLASS_NAMES: names} if names else {}
        fitted = DecisionFunction.load(options.decision).provenance
        provenance.require_match(fitted, made_by | named, "--force")
    return {"input": source.name, "--every": options.every, "provenance": made_by}


def failures(images: pa.Table) -> pa.Table:
    return images.filter(
        pc.and_(images["reason"].is_valid(), pc.not_equal(images["status"], PARTIAL))
    )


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
