class Error(RuntimeError):
    """A call has failed. The message is the one that the command would print."""

    __module__ = "psctl"


class UsageError(Error, ValueError):
    """The job or an argument is wrong. The command would exit with 2."""

    __module__ = "psctl"


class DataWarning(UserWarning):
    """The rows were scored, but do not look like those of training."""

    __module__ = "psctl"
