"""Runs a graph in a session, and compares each output with ONNX Runtime's."""

import contextlib
import re
import warnings

import numpy as np
from agreement import assert_same, python_runs
from guard_pages import allocator
from guard_pages.arrays import guarded_copy
from guard_pages.faults import no_page_touched

import fusile
from fusile.onnx import InferenceSession
from fuzzing.graphs.graphs import Unjudgeable
from fuzzing.judging import COMPILED, HANDED_BACK, REFUSED
from fuzzing.kinds import GUARDED


class GraphJudge:
    def __init__(self, mode=None):
        self._is_guarded = mode == GUARDED
        if self._is_guarded:
            allocator.install()

    def _compare(self, session, graph, feeds, tensors, at_end):
        if self._is_guarded:
            allocator.place_blocks(at_end)
        given = {name: guarded_copy(value, at_end=at_end) for name, value in feeds.items()}
        with no_page_touched():
            results = session.run(None, given)
        for name, got in zip(graph.outputs, results, strict=True):
            wanted = tensors[name]
            # A tolerance of zero would ask for the sign of a zero too, which ONNX leaves open.
            assert_same(wanted.value, got, where=name, radius=wanted.tolerance or 1e-30)
        assert_same(feeds, given, where="inputs", radius=0)

    def verdicts(self, graph, number=0):
        """What became of the graph. Raises on a fault."""
        calls = [(graph.feeds, graph.tensors(graph.feeds))]
        with contextlib.suppress(Unjudgeable):
            other = graph.other_feeds() if graph.open_axes.keys() & graph.feeds.keys() else graph.feeds
            calls.append((other, calls[0][1] if other is graph.feeds else graph.tensors(other)))
        model = graph.model(calls[0][1])
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            warnings.simplefilter("error", fusile.errors.CompilerBugWarning)
            try:
                session = InferenceSession(model, strict=True, threads=1 + number % 3)
                self._compare(session, graph, *calls[0], at_end=True)
                with python_runs(session._compiled.__wrapped__) as runs:
                    self._compare(session, graph, *calls[-1], at_end=False)
                return {"cpu": HANDED_BACK if runs else COMPILED}
            except fusile.CompileError as refusal:
                assert "the compiler failed" not in str(refusal), refusal
                self._compare(InferenceSession(model), graph, *calls[0], at_end=True)
                return {"cpu": f"{REFUSED}: {re.sub(r'^node .*? does not compile: ', '', str(refusal))}"}
