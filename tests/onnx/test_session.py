import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import assert_close, compiled, floats, model_of
from onnx.reference import ReferenceEvaluator

from fusile import CompileError, cli
from fusile.errors import ModelError
from fusile.onnx import InferenceSession, backend
from fusile.runtime import weight_files

X, W, B = floats(20, 24), floats(24, 40), floats(40)
LAYER = "[product] t = MatMul(x, w) [shift] u = Add(t, b) [gate] y = Relu(u)"
WANTED = [np.maximum(X @ W + B, 0)]


def layer(**options):
    return model_of(LAYER, {"x": X}, {"w": W, "b": B}, **options)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    onnx.save(layer(), saved := tmp_path / "folder" / "layer.onnx")
    return saved


def test_a_model_comes_from_a_path_or_bytes_and_describes_itself(path):
    for source in (path, str(path), path.read_bytes()):
        assert_close(
            InferenceSession(source, providers=["CPUExecutionProvider"]).run(["y"], {"x": X}), WANTED
        )
    (described,) = InferenceSession(layer(sizes=True)).get_inputs()
    assert (described.name, described.type, described.shape) == ("x", "tensor(float)", ["x0", "x1"])


def test_a_program_for_onnx_runtime_runs_with_another_import():
    import fusile.onnx as ort

    model, options = layer(), ort.SessionOptions()
    onnx.helper.set_model_props(model, {"labels": "a b"})
    options.intra_op_num_threads, options.execution_mode = 1, ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(model, sess_options=options, providers=ort.get_available_providers())
    assert session.get_providers() == ["CPUExecutionProvider"] and ort.get_device() == "CPU"
    metadata = session.get_modelmeta()
    assert (metadata.graph_name, metadata.custom_metadata_map) == ("test", {"labels": "a b"})
    assert_close(session.run(None, {"x": X}), WANTED)
    with pytest.raises(AttributeError):
        options.optimized_model_filepath = "never written.onnx"


@pytest.mark.parametrize("has_room", [True, False])
def test_large_weights_outlive_their_file_and_their_packing(has_room, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if not has_room:
        monkeypatch.setattr(os, "pwrite", full, raising=False)
    monkeypatch.setattr(weight_files, "_FILE_BYTES", 1 << 20)
    weights = {"w": floats(24, 2001), "v": floats(2001, 2100), "u": floats(2100, 9)}
    model = model_of("a = MatMul(x, w) b = MatMul(a, v) y = MatMul(b, u)", {"x": X}, weights, sizes=True)
    onnx.save(model, path := tmp_path / "large.onnx")
    session = InferenceSession(path, strict=True)
    path.write_bytes(b"")
    for x in X, X[:1]:  # one row reads the weights as they were
        assert_close(session.run(None, {"x": x}), [x @ weights["w"] @ weights["v"] @ weights["u"]])


def test_outputs_are_chosen_by_name_and_belong_to_the_caller():
    session = compiled("y = Identity(x) z = Transpose(w)", {"x": X}, {"w": W}, outputs=("y", "z"))
    z, y = session.run(["z", "y"], {"x": X})
    z[...] = 0
    assert not np.shares_memory(y, X) and np.array_equal(session.run(["z"], {"x": X})[0], W.T)


def test_one_program_serves_other_sizes_and_concurrent_callers():
    session = InferenceSession(layer(sizes=True), strict=True)
    inputs = [floats(rows, 24) for rows in (*range(100, 140), 1, 0)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs)):
            assert_close(result, [np.maximum(x @ W + B, 0)])
    assert len(session._compiled._variants[0].records) <= 3


def test_lists_strided_and_byte_swapped_inputs_are_taken():
    session = InferenceSession(layer(), strict=True)
    for x in (X.tolist(), np.asfortranarray(X), X.astype(">f4")):
        assert_close(session.run(None, {"x": x}), WANTED)


def test_explain_and_the_page_go_by_node(tmp_path):
    session = InferenceSession(layer(), profile=True)
    session.run(None, {"x": X})
    explanation = session.explain({"x": X})
    for node in ("MatMul 'product'", "Add 'shift'", "Relu 'gate'"):
        assert f"# {node}\n      = microkernel mmt4d (float32)" in explanation
    explanation.save(tmp_path / "page.html")
    assert "mmt4d" in (tmp_path / "page.html").read_text() and "ukernel.tiles" in session.ir({"x": X})


def test_the_reference_runs_a_node_that_does_not_compile_unless_strict():
    body = "t = MatMul(x, w) r = Relu(t) [odd] u = Unique(r) v = Exp(u) y = Tanh(v)"
    model, feeds = model_of(body, {"x": X}, {"w": np.eye(24, dtype=np.float32)}), {"x": X}
    session = InferenceSession(model)
    assert_close(session.run(None, feeds), ReferenceEvaluator(model).run(None, feeds))
    lines = session.explain(feeds).splitlines()
    assert "Python: " in lines[next(n for n, line in enumerate(lines) if "Unique 'odd'" in line) + 1]
    assert "mmt4d" in session.explain(feeds)
    with pytest.raises(CompileError, match="node Unique 'odd' does not compile"):
        InferenceSession(model, strict=True)


def test_a_name_in_the_model_stays_text():
    model = layer()
    model.graph.node[0].name = "a\nraise SystemExit # \0 \\"
    assert_close(InferenceSession(model, strict=True).run(None, {"x": X}), WANTED)


def test_a_warm_cache_needs_no_compiler(path):
    script = f"""
import sys, numpy as np
from fusile.onnx import InferenceSession
(y,) = InferenceSession({str(path)!r}, strict=True).run(None, {{"x": np.ones((20, 24), np.float32)}})
print("xdsl" in sys.modules, y.sum())
"""
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2)
    )
    assert warm == ["False", cold[1]]


def test_the_back_end_runs_a_node():
    assert_close(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [X]), [-X])
    assert_close([backend.run_model(layer(), X, strict=True).y], WANTED)


def test_the_command_runs_a_model(path, tmp_path, capsys):
    np.save(tmp_path / "x.npy", X)
    assert cli.main(["run", str(path), f"x={tmp_path / 'x.npy'}", "-o", str(tmp_path / "out")]) == 0
    assert_close([np.load(tmp_path / "out" / "y.npy")], WANTED)
    assert cli.main(["run", str(path)]) == 1 and "the input 'x' is missing" in capsys.readouterr().err
    assert (
        cli.main(["run", str(path), f"x={path}"]) == 1 and "the input 'x' cannot" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"x": X, "z": X}, "no input 'z'"),
        ({"x": X[:3]}, r"input 'x' must have the shape \[20, 24\], not \[3, 24\]"),
        ({"x": X.astype(float)}, "input 'x' must be float32, not float64"),
        ({"x": "text"}, "input 'x' cannot be made float32"),
    ],
)
def test_a_bad_feed_names_the_input(feeds, message):
    with pytest.raises(ModelError, match=message):
        InferenceSession(layer()).run(None, feeds)


@pytest.mark.parametrize("strict", [False, True])
def test_an_error_at_run_time_names_the_node(strict):
    session = InferenceSession(
        model_of("[lookup] y = Gather(w, i)", {"i": np.arange(30)}, {"w": W}), strict=strict
    )
    assert_close(session.run(None, {"i": np.arange(30) % 24}), [W[np.arange(30) % 24]])
    with pytest.raises(ModelError, match=r"node Gather 'lookup': index \d+ is out of bounds"):
        session.run(None, {"i": np.arange(30)})
    with pytest.raises(ModelError, match="node MatMul 'product'"):
        InferenceSession(layer(sizes=True), strict=strict).run(None, {"x": floats(20, 25)})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[n] y = Add(x, nothing)", "node Add 'n': no node, weight or input gives 'nothing'"),
        ("[n] y = Frobnicate(x)", "node Frobnicate 'n': ONNX has no such operator"),
        ("[n] y = Add(x, z) z = Neg(y)", "depends on its own output"),
        ("[n] y = Neg(x) y = Abs(x)", "another node has the output 'y' too"),
        ("[n] y = Add(x)", "node Add 'n'"),
        ("i = Cast<to=7>(x) [n] y = Add(x, i)", "node Add 'n'"),
    ],
)
def test_an_invalid_graph_names_the_node(body, message):
    with pytest.raises(ModelError, match=message):
        InferenceSession(model_of(body, {"x": X}))


def test_every_truncation_is_refused(path):
    data = model_of("y = Add(x, b)", {"x": B}, {"b": B}).SerializeToString()
    for length in range(data.rindex(b"local") - 4):
        with pytest.raises(ModelError):
            InferenceSession(data[:length])


@pytest.mark.parametrize("extents", [[2**40, 2**20], [-24, -40], [24, 41]])
def test_a_shape_that_the_file_only_claims_is_refused(extents):
    model = layer()
    model.graph.initializer[0].dims[:] = extents
    with pytest.raises(ModelError, match="the tensor 'w' cannot be read"):
        InferenceSession(model)


def test_external_data_loads_from_the_models_folder_only(path, tmp_path):
    onnx.save(layer(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_close(InferenceSession(path).run(None, {"x": X}), WANTED)
    outside, model = tmp_path / "outside.bin", onnx.load(path, load_external_data=False)
    outside.write_bytes((path.parent / "weights.bin").read_bytes())
    os.symlink(outside, path.parent / "link.bin")
    (path.parent / "short.bin").write_bytes(b"1234")
    refusals = {
        "../outside.bin": "outside",
        str(outside): "outside",
        "link.bin": "outside",
        "absent.bin": "missing",
        "short.bin": "within",
    }
    for location, word in refusals.items():
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ModelError, match=f"the tensor 'w' .* {word}"):
            InferenceSession(path)
