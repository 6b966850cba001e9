"""The error that the commands show as one line, without a traceback."""


class InputError(ValueError):
    """A file, a setting or an argument that the user has to change."""


# A full disk, and a training that diverges, are for the user to mend as well.
_USER_ERRORS: list[type[Exception]] = [InputError, OSError, FloatingPointError, MemoryError]


def user_errors(*more: type[Exception]) -> tuple[type[Exception], ...]:
    """The errors that get one line and no traceback. A plugin adds `more` of its own."""
    _USER_ERRORS.extend(more)
    return tuple(_USER_ERRORS)


def one_line(error: BaseException) -> str:
    """The message, without the traceback that a data loader's worker puts before it."""
    text = "Out of memory." if isinstance(error, MemoryError) else str(error)
    if text.startswith("Caught ") and "Original Traceback" in text:
        return text.strip().rpartition("\n")[2].partition(": ")[2]
    return text.replace("\n", " ") if isinstance(error, FloatingPointError) else text


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
