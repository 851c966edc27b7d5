"""Which NumPy is installed. Where its releases differ, compiled code follows that one."""

import numpy as np

_INSTALLED = np.lib.NumpyVersion(np.__version__)


def numpy_is_from(release: str) -> bool:
    """Whether NumPy is this release, such as "2.4" or "2.4.1", or later. A candidate counts as one."""
    return (_INSTALLED.major, _INSTALLED.minor, _INSTALLED.bugfix) >= tuple(map(int, release.split(".")))
