"""Two functions to ship. In this folder:

fusile export functions.py signals
cc main.c -I signals signals/libsignals.a -lm -pthread -o main && ./main
python -m build --wheel
"""

import numpy as np


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def smooth(x, alpha):
    """Changes `x` into its moving average, and gives the last value."""
    for i in range(1, len(x)):
        x[i] = alpha * x[i] + (1 - alpha) * x[i - 1]
    return x[-1]


EXPORTS = {
    softmax: [(np.zeros((1000, 1000), np.float32),)],
    smooth: [(np.zeros(1000), 0.1)],
}
