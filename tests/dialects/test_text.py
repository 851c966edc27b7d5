import functools
import re
import subprocess

import pytest
from ir_programs import PROGRAMS
from xdsl.dialects import func

import fusile
from fusile import pipeline
from fusile.dialects.text import parse_module
from fusile.driver import compiler
from fusile.driver.backends.interface import Code
from fusile.options import Options

MLIR_OPT = "mlir-opt-19"


@functools.cache
def texts(name):
    function, *args = PROGRAMS[name]
    module, found = compiler.trace(Code(function, None, Options()), args, {}, [], native=True).module, {}
    for stage, run in pipeline.STAGES.items():
        run(module, pipeline.settings_for(Options()))
        found[stage] = str(module)
    return found


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_stage_reads_back_as_it_was_printed(name):
    for text in set(texts(name).values()):
        assert str(parse_module(text)) == text


@pytest.mark.needs(MLIR_OPT)
@pytest.mark.parametrize("stage", ["fuse", "schedule"])
@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "first_large"])
def test_upstream_reads_our_kernels(name, stage):
    if (name, stage) == ("spectrum", "schedule"):
        pytest.skip("upstream has no vectors of complex numbers")
    module = parse_module(texts(name)[stage])
    text = "\n".join(
        str(op) for op in module.ops if isinstance(op, func.FuncOp) and op.sym_name.data != "main"
    )
    flags = (
        ["--allow-unregistered-dialect"] if "routine." in text else []
    )  # microkernels, and the count of threads
    done = subprocess.run([MLIR_OPT, *flags], input=text, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert ("linalg.generic" if stage == "fuse" else "scf.for") in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"array\.strided", "array.strode", "array.strode"),
        (r"offset = <0>", "offset = 0", "kind of value that `offset` takes"),
        (r"<d0", "<q0", "`q0` is not an axis"),
        (r'float64\("0.5"\)', 'float64("half")', "not a valid record or constant"),
        (r"view\(%(\w+),", r"view(%\1, [],", "not a valid record or constant"),
        (r"jump label = \d+", "jump label = 99", "label 99"),
        (r'kernel = "kernel', 'kernel = "lost', "there is no @lost"),
        (r"memory = %a", "memory = %nowhere", "nowhere"),
        (r"array\.leave.*", "", "does not verify"),
    ],
)
def test_malformed_text_is_an_error_that_says_what(old, new, message):
    text = texts("heat")["fuse" if "kernel" in old else "parse"]
    with pytest.raises(fusile.CompileError, match=message):
        parse_module(re.sub(old, new, text))
