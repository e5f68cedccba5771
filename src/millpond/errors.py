"""The errors that callers may want to tell apart. Other bad input raises ValueError or TypeError."""


class DivergenceError(ValueError, ArithmeticError):
    """A run left the range of meaningful numbers."""


class TooLargeError(MemoryError, ValueError):
    """The job would not fit in memory, or passes a stated limit."""


class ModelFileError(ValueError):
    """A file is damaged, foreign, or from a later version."""
