"""The exceptions and warnings that programs written for Numba name."""

from fusile.errors import CompileError
from fusile.numba.lacking import missing_from

NumbaError = TypingError = UnsupportedError = LoweringError = NumbaTypeError = NumbaValueError = CompileError


class NumbaWarning(Warning):
    """Fusile never gives one; programs only filter it."""


NumbaPerformanceWarning = NumbaDeprecationWarning = NumbaPendingDeprecationWarning = NumbaWarning
NumbaTypeSafetyWarning = NumbaExperimentalFeatureWarning = NumbaWarning

__getattr__ = missing_from("numba.core.errors")
