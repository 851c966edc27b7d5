"""What Fusile raises and warns of."""


class CompileError(Exception):
    """Under `strict=True`, part of the function would have run in Python."""


class CompilerBugWarning(RuntimeWarning):
    """The compiler failed on a program that it should handle, so NumPy ran instead."""


class ScheduleError(CompileError):
    """A transform script cannot be read or applied."""
