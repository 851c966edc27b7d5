import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from fusile.onnx import InferenceSession
from fuzzing.graphs.drawing import draw
from fuzzing.graphs.judging import GraphJudge
from fuzzing.judging import COMPILED
from fuzzing.search import examine_drawn


def test_random_graphs_agree_with_onnx_runtime():
    verdicts = []
    for number in range(10):
        examine_drawn(
            draw, lambda graph: verdicts.append(GraphJudge().verdicts(graph)["cpu"]), 2, number, shrink=True
        )
    assert verdicts.count(COMPILED) >= 8


def test_a_small_error_is_found_and_shrinks_to_one_node(monkeypatch):
    failed = []

    def run(session, names, feeds):
        graph = failed[-1]
        tensors = graph.tensors(feeds)
        factor = 1.01 if any(node.proto.op_type == "MatMul" for node in graph.nodes) else 1
        return [np.asarray(tensors[name].value * factor, tensors[name].dtype) for name in graph.outputs]

    def check(graph):
        failed.append(graph)
        GraphJudge().verdicts(graph)
        failed.pop()

    monkeypatch.setattr(InferenceSession, "run", run)
    with pytest.raises(AssertionError, match="differ"):
        for number in range(100):
            examine_drawn(draw, check, 2, number, shrink=True)
    assert [node.proto.op_type for node in failed[-1].nodes] == ["MatMul"], failed[-1]
