"""Recurrent cells. The product with the input is taken for all steps at once, before the loop."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import relu, sigmoid
from fusile.frontends.onnx.table import Tensor, operator

_ACTIVATIONS = "Sigmoid", "Tanh", "Relu"


def _is_plain(node: dict[str, Any]) -> bool:
    return set(node.get("activations", ())) <= set(_ACTIVATIONS) and not node.get("input_forget")


def _activated(name: str, x: Tensor, clip: Any = None) -> Tensor:
    x = x if clip is None else np.clip(x, -clip, clip)
    return sigmoid(x) if name == "Sigmoid" else np.tanh(x) if name == "Tanh" else relu(x)


def _gate(gates: Tensor, number: int, size: Any) -> Tensor:
    return gates[..., number * size : (number + 1) * size]


def _run(
    step: Any,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    lengths: Tensor,
    initial: tuple[Tensor, ...],
    direction: str,
    layout: int,
    outputs: int,
) -> Any:
    """Runs a recurrent cell along a sequence, in one direction or both.

    `step(side, projected input, states)` gives the next states, of which the first is the output.
    """
    x = x.transpose(1, 0, 2) if layout else x
    steps, batch, size, sides = x.shape[0], x.shape[1], r.shape[2], 2 if direction == "bidirectional" else 1
    if lengths is not None and np.any((lengths < 0) | (lengths > steps)):
        raise ValueError("a sequence's length is negative, or more than the input has")
    sequence = np.empty((steps, sides, batch, size), x.dtype)
    finals = [np.zeros((sides, batch, size), x.dtype) for _ in initial]
    for side in (0, 1)[:sides]:
        projected = x @ w[side].T if bias is None else x @ w[side].T + bias[side, : w.shape[1]]
        states = [final[side] for final in finals]
        for state, given in zip(states, initial):
            if given is not None:
                state[...] = given[:, side] if layout else given[side]
        for count in range(steps):
            time = steps - 1 - count if side or direction == "reverse" else count
            following = step(side, projected[time], states)
            sequence[time, side] = (
                following[0] if lengths is None else np.where(time < lengths[:, None], following[0], 0)
            )
            for state, new in zip(states, following):
                state[...] = new if lengths is None else np.where(time < lengths[:, None], new, state)
    results = (sequence, *finals)
    if layout:
        results = (sequence.transpose(2, 0, 1, 3), *[final.transpose(1, 0, 2) for final in finals])
    return results[:outputs] if outputs > 1 else results[0]


def _recurrence(h: Tensor, r: Tensor, bias: Tensor, side: int, first: Any, end: Any) -> Tensor:
    product = h @ r[side, first:end].T
    return product if bias is None else product + bias[side, r.shape[1] + first : r.shape[1] + end]


@operator("RNN", since=7, applies=_is_plain)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    *,
    activations: Any = ("Tanh", "Tanh"),
    clip: Any = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    outputs: int,
) -> Any:
    def step(side: int, projected: Tensor, states: Any) -> Any:
        return (
            _activated(
                activations[side], projected + _recurrence(states[0], r, bias, side, 0, r.shape[1]), clip
            ),
        )

    return _run(step, x, w, r, bias, lengths, (initial_h,), direction, layout, outputs)


@operator("GRU", since=7, applies=_is_plain)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    *,
    activations: Any = ("Sigmoid", "Tanh") * 2,
    clip: Any = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
    outputs: int,
) -> Any:
    def step(side: int, projected: Tensor, states: Any) -> Any:
        h, size = states[0], r.shape[2]
        gates = projected[:, : 2 * size] + _recurrence(h, r, bias, side, 0, 2 * size)
        gates = _activated(activations[2 * side], gates, clip)
        update, reset = _gate(gates, 0, size), _gate(gates, 1, size)
        if linear_before_reset:
            remembered = reset * _recurrence(h, r, bias, side, 2 * size, 3 * size)
        else:
            remembered = _recurrence(reset * h, r, bias, side, 2 * size, 3 * size)
        candidate = _activated(activations[2 * side + 1], _gate(projected, 2, size) + remembered, clip)
        return ((1 - update) * candidate + update * h,)

    return _run(step, x, w, r, bias, lengths, (initial_h,), direction, layout, outputs)


@operator("LSTM", since=7, applies=_is_plain)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    initial_c: Tensor = None,
    peepholes: Tensor = None,
    *,
    activations: Any = ("Sigmoid", "Tanh", "Tanh") * 2,
    clip: Any = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    outputs: int,
) -> Any:
    def step(side: int, projected: Tensor, states: Any) -> Any:
        size, (f, g, h) = r.shape[2], activations[3 * side : 3 * side + 3]
        gates = projected + _recurrence(states[0], r, bias, side, 0, 4 * size)

        def opened(number: int, cell: Tensor) -> Tensor:
            gate = _gate(gates, number, size)
            return _activated(
                f, gate if peepholes is None else gate + _gate(peepholes[side], number, size) * cell, clip
            )

        cell = opened(2, states[1]) * states[1] + opened(0, states[1]) * _activated(
            g, _gate(gates, 3, size), clip
        )
        return opened(1, cell) * _activated(h, cell), cell

    return _run(step, x, w, r, bias, lengths, (initial_h, initial_c), direction, layout, outputs)
