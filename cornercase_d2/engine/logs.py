"""Keep Detectron2's log out of the way of a command that runs many steps."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Send what Detectron2 logs and pycocotools prints to a file."""
    loggers = {x: x.level for x in map(logging.getLogger, ("detectron2", "fvcore"))}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file, redirect_stdout(file):
        handler = logging.StreamHandler(file)
        for logger in loggers:
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            for logger, level in loggers.items():
                logger.removeHandler(handler)
                logger.setLevel(level)
