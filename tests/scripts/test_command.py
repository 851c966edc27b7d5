"""`fusile run`."""

import json
import os
import re
import select
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fusile.scripts import progress
from fusile.scripts.settings import EXPLAINED

PRODUCT = """
A = reshape(seq(1.0, 1200.0, 1.0), 40, 30);
B = t(A[0:25, ]);
print(sum((A @ B) * t(seq(1.0, 25.0, 1.0))) == 116072840000.0);
"""
ENDLESS = 'print("started", true, true); x = 1; while (x > 0) x = x % 1000 + 1; print(x);'
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


def config(**keys):
    Path("config.json").write_text(json.dumps(keys))
    return "--config", "config.json"


def test_arguments(command):
    source = 'print($a + $b); print($s + "|" + $t);'
    assert command(source, "--args", 'a=1,s="x,\\"y"', "--args=b=-2.5", after=['t="k=v"']) == (
        0,
        '-1.5\nx,"y|k=v\n',
        "",
    )


@pytest.mark.parametrize(
    ("options", "after", "words"),
    [
        (["--args", "a=1"], ["a=2"], "`a` is given twice"),
        ([], ["a"], "not name=value"),
        ([], ["--vec"], "put options first"),
        (["--timng"], [], "did you mean `--timing`"),
        (["--explain", "parsng"], [], "did you mean `parsing`"),
        (["--num-threads", "0"], [], "not a positive integer"),
        (["--partitioning", "FAST"], [], "invalid choice"),
        (["--enable-property-recording", "--enable-property-insert"], [], "exclude each other"),
        (["--enable-hdfs"], [], "--distributed"),
        (["--dist_backend=MPI"], [], "--distributed"),
        (["--config", "none.json"], [], "cannot read the configuration none.json"),
        (["--kernel-ext", "k.json:high"], [], "must be an integer"),
        (["missing.daph", "a=1"], [], "not name=value"),
    ],
)
def test_bad_options(command, options, after, words):
    status, output, errors = command("print(1);", *options, after=after)
    assert (status, output) == (1, "") and errors.startswith("[error]: ") and words in errors


def test_idle_options(command):
    options = "--vec --codegen --columnar --partitioning=GSS --queue_layout PERCPU --libdir x"
    assert command("print(1);", *options.split()) == (0, "1\n", "")


def test_a_switch_may_have_a_value(command):
    source = "print(typeOf([1, 0, 0, 0, 0]));"
    assert command(source, "--select-matrix-repr=true")[1].startswith("CSRMatrix")
    assert command(source, "--select-matrix-repr=false")[1].startswith("DenseMatrix")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"use_vectorised_exec": true}', "did you mean `use_vectorized_exec`"),
        ('{"numberOfThreads": "2"}', "numberOfThreads must be an integer"),
        ('{"daphnedsl_import_paths": {"a": "b"}}', "lists of folders"),
        ('{"useHdfs": true}', "--distributed"),
        ('{"logging": [{"name": "default", "level": "LOUD"}]}', "'LOUD'"),
        ("[]", "one JSON object"),
        ('{\n "libdir": "x",\n}', "config.json:"),
    ],
)
def test_bad_configurations(command, text, words):
    Path("config.json").write_text(text)
    status, output, errors = command("print(1);", "--config", "config.json")
    assert (status, output) == (1, "") and words in errors


def test_exit_statuses_and_the_form_of_an_error(command):
    assert [command(source)[0] for source in ("print(1", "print([1] @ 2);", 'stop("no");')] == [1, 2, 3]
    source = b'\xef\xbb\xbfprint("\xc3\xa9");\r\nX = [1, 2];\r\n\tprint(X[$i, 0]);\r\n'
    message = (
        "[error]: s.daph:3:9: row 2 is out of bounds for 2 rows\n    \tprint(X[$i, 0]);\n    \t       ^\n"
    )
    assert command(source, after=["i=2"]) == (3, "é\n", message)
    assert command(b'print(1);\nprint("\xe9");') == (
        1,
        "",
        "[error]: s.daph:2:8: the file is not UTF-8 text\n",
    )


def test_explain(command):
    source = "X = rand(20, 20, 0.0, 1.0, 1.0, 1); print(sum(X * X) > 0.0);"
    names = [name for name in EXPLAINED if name != "cluster"]
    status, output, errors = command(source, "--explain", ",".join(names))
    texts = dict(re.findall(r"^IR after (\w+):\n(.*?)(?=^IR after|\Z)", errors, re.M | re.S))
    assert (status, output) == (0, "1\n") and texts.keys() == {name for name in names if EXPLAINED[name]}
    assert "array.reduce" in texts["parsing"] and "linalg.generic" in texts["vectorized"]
    assert (
        "array.release" in texts["obj_ref_mgnt"]
        and "def main" in texts["split"]
        and "define" in texts["llvm"]
    )
    assert "array.release" not in command(source, "--no-obj-ref-mgnt", "--explain=obj_ref_mgnt")[2]
    errors = command(source, *config(explain_parsing=True, debug_llvm=True))[2]
    assert re.findall(r"IR after (\w+)", errors) == ["parsing", "llvm", "asm"]


def test_timing_and_statistics(command):
    source = "X = rand(300, 300, 0.0, 1.0, 1.0, 1);\nfor (i in 1:7) {\n Y = exp(X);\n X = Y / sum(Y, 0);\n}"
    source += "print(sum(X));"
    status, output, errors = command(source, "--timing", "--statistics", mode="native")
    *table, last = errors.splitlines()
    *phases, total = json.loads(last).items()
    assert (status, output) == (0, "300\n")
    assert [name for name, _ in phases] == [
        f"{each}_seconds" for each in ("startup", "parsing", "compilation", "execution")
    ]
    assert total == ("total_seconds", pytest.approx(sum(time for _, time in phases), abs=1e-4))
    assert re.search(r"% +7  kernel_\w+ +s.daph:3: Y = exp\(X\);\n +s.daph:4: X = Y", "\n".join(table))
    assert re.search(r" 7  NumPy map exp +s.daph:3:", command(source, "--enable-profiling", mode="python")[2])


def test_logging(command):
    logger = {"name": "compiler", "level": "INFO", "filename": "log.txt", "format": "%^[%L %n]%$ %v"}
    assert command("print(12);", *config(logging=[logger]))[2] == "[I fusile.compiler] compiling s.daph\n"
    assert Path("log.txt").read_text() == "[I fusile.compiler] compiling s.daph\n"
    assert command("print(13);", *config(logging=[{"log-level-limit": "ERROR"}, logger])) == (0, "13\n", "")


def test_switches_change_the_program(command):
    def ir(source, stage, *options):
        return command(source, "--explain", stage, *options)[2]

    chain = "A = rand(200, 200, 0.0, 1.0, 1.0, 1); print(sum(A @ A @ A[, 0] > 0.0));"
    assert "array.matmul" not in ir(chain, "represent")
    assert "array.matmul" in ir(chain, "represent", "--no-phy-op-selection")
    by_blas = ir(chain, "represent", "--mlir-hybrid-codegen")
    assert by_blas.count("blas.multiply") == 2 and '"multiply"' not in by_blas
    call = "def f(n: si64) -> si64 { return n * n; } print(f(12));"
    assert "144" in ir(call, "parsing") and "144" not in ir(call, "parsing", "--no-ipa-const-propa")


@pytest.mark.parametrize(
    "options",
    [
        "--matmul-fixed-tile-sizes=3,4,20 --matmul-vec-size-bits=128 --matmul-unroll-factor=2",
        "--matmul-tile --matmul-num-vec-registers=5 --matmul-invert-loops",
        "--mlir-hybrid-codegen",
    ],
)
def test_products_are_right_with_any_options(command, options):
    assert command(PRODUCT, *options.split(), mode="native") == (0, "1\n", "")


def test_the_cache_follows_all_that_a_script_depends_on(command):
    source, options = 'import "lib.daph"; print(lib.x + $a);', config(logging=[{"name": "compiler"}])
    for value, argument, compiles in (
        (1, 1, True),
        (1, 1, False),
        (2, 1, True),
        (2, 2, False),
        (2, 2.5, True),
    ):
        Path("lib.daph").write_text(f"x = {value};")
        _, output, log = command(source, *options, after=[f"a={argument}"])
        assert (output, "compiling" in log) == (f"{value + argument}\n", compiles)
    os.remove("lib.daph")
    assert command(source, after=["a=1"])[0] == 1


def test_a_warm_run_does_without_the_compiler(process):
    def packages(source):
        output, imports = process(source, python=["-X", "importtime"]).communicate()
        return output, set(
            re.findall(r"\| +(xdsl|lark|scipy|llvmlite\.binding|fusile\.pipeline)$", imports, re.M)
        )

    loop = (
        "def f() { return 1; print(2); } s = 0.0; for (i in 1:1000000) s = s + sqrt(as.f64(i % 2)); print(s);"
    )
    assert "xdsl" in packages(loop)[1]
    assert packages(loop) == ("500000\n", {"llvmlite.binding"})
    assert packages('print("Hello");') == ("Hello\n", {"xdsl", "lark"})
    assert packages('print("Hello");') == ("Hello\n", set())
    assert "[warning]: s.daph:1:" in process(loop).communicate()[1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_threads_and_grain(process):
    def threads(*options):
        running = process("print(sum(sqrt(seq(1.0, 1e7, 1.0))) > 0.0);" + ENDLESS, *options)
        assert running.stderr.readline() == "started\n"
        count = len(os.listdir(f"/proc/{running.pid}/task"))
        running.kill()
        return count

    assert threads("--num-threads=3") - threads("--num-threads=3", "--grain-size=999999") == 2


@posix
def test_an_interrupt_and_a_closed_pipe(process):
    running = process(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert running.stderr.readline() == "started\n"
    running.send_signal(signal.SIGINT)
    assert (*running.communicate(timeout=30), running.returncode) == ("", "fusile: interrupted\n", 130)
    running = process("for (i in 1:1000000000) print(i);")
    assert running.stdout.readline() == "1\n"
    running.stdout.close()
    assert (running.stderr.read(), running.wait()) == ("", 141)


@posix
def test_progress_is_shown_on_a_terminal_and_wiped(command, monkeypatch):
    Path("wait.py").write_text(
        "import os, time\n"
        "def wait(x):\n"
        "    while time.sleep(0.2) or not os.path.exists('go'): pass\n"
        "    return x"
    )
    kernel = {"opMnemonic": "ewAbs", "kernelFuncName": "wait", "resTypes": ["double"], "argTypes": ["double"]}
    Path("k.json").write_text(json.dumps([kernel | {"backend": "PYTHON", "libPath": "wait.py"}]))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_FRAMES", 0.05)
    source = "\nprint(abs::wait(1.5));"
    screen, terminal = os.openpty()

    def watch():
        shown = ""
        try:
            while "1.5\r\n" not in shown and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 4096).decode()
                if "running" in shown and ":2" in shown:
                    Path("go").touch()
        finally:
            Path("go").touch()
        return shown

    with open(terminal, "w") as stream, ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        watched = pool.submit(watch)
        command(source, "--kernel-ext", "k.json")
        assert re.search(r"running s\.daph:2 *\r +\r1\.5\r\n", watched.result())
    os.close(screen)
    assert command(source, "--kernel-ext", "k.json") == (0, "1.5\n", "")
