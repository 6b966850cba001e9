"""Keep the libraries under Detectron2 from printing what users can't act on."""

import logging
import warnings

from detectron2.utils.file_io import PathManager

from cornercase.errors import user_errors


def _is_unexpected(record: logging.LogRecord) -> bool:
    """The training loop logs each error's traceback before it passes the error on."""
    return not (record.exc_info and isinstance(record.exc_info[1], user_errors()))


def silence_false_alarms() -> None:
    """Libraries under Detectron2 log a traceback and two warnings that users can't act on."""
    PathManager.set_logging(False)
    # On a full disk, each line for the log file would print a traceback.
    logging.raiseExceptions = False
    logging.getLogger("detectron2.engine.train_loop").addFilter(_is_unexpected)
    warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")
    warnings.filterwarnings("ignore", "The given NumPy array is not writable", module="detectron2")
