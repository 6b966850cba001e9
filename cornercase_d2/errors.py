"""The error that the commands show as one line, without a traceback."""


class InputError(ValueError):
    """A file, a setting or an argument that the user has to change."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
