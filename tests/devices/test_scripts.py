"""DaphneDSL scripts on a device."""

import subprocess
import sys

import numpy as np
import pytest
from devices.checks import Launches
from samples import sample

import fusile

DESCENT = """
w = fill(0.0, ncol(X), 1);
for (i in 1:12) {
    g = t(X) @ (X @ w - y);
    w = w - 0.0001 * g;
    label = "step " + i;
    if (i == 12) print(label);
}
Z = X * 2.0;
Z[1, 2] = [5.0];
for (i in 1:3) Z = Z + sum(w);
"""


@pytest.fixture(autouse=True)
def every_part_compiles(monkeypatch):
    monkeypatch.setenv("FUSILE_SCRIPT_MODE", "native")


def test_matrices_stay_on_the_device_while_python_runs_the_loop(cuda_driver, transfers, capsys):
    inputs = {"X": sample((3000, 30)), "y": sample((3000, 1))}
    want = fusile.run(source=DESCENT, inputs=inputs, outputs=["w", "Z"], target="reference")
    with Launches() as launches:
        got = fusile.run(source=DESCENT, inputs=inputs, outputs=["w", "Z"], target="cuda")
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=1e-12)
    assert len(launches) >= 12 and capsys.readouterr().out == "step 12\n" * 2
    assert [way for way, size in transfers if size == inputs["X"].nbytes] == ["up", "down"]


def test_an_error_in_a_part_has_its_line(cuda_driver):
    source = "Y = X * 2.0;\ni = as.si64(sum(Y));\nprint(sum(Y[i, ]));"
    with pytest.raises(fusile.ScriptError) as caught:
        fusile.run(source=source, inputs={"X": np.ones((3000, 30))}, target="cuda")
    assert (caught.value.status, caught.value.position.line) == (3, 3)


def test_the_command_line(opencl_device, tmp_path):
    def fusile_command(*arguments):
        return subprocess.run([sys.executable, "-m", "fusile", *arguments], capture_output=True, text=True)

    page = tmp_path / "page.html"
    (script := tmp_path / "sum.daph").write_text("print(sum(sqrt(seq(1.0, 90000.0, 1.0)) > 299.0));")
    done = fusile_command("run", "--opencl", "--explain", "place", "--profile", "--report", page, script)
    assert "on the device (opencl: " in page.read_text(encoding="utf-8")
    assert done.stdout.endswith("599\n") and "fusile.device" in done.stdout + done.stderr
    listing = fusile_command("info").stdout
    assert opencl_device.name in listing
    if "accelerator" not in listing:
        done = fusile_command("run", "--fpgaopencl", script)
        assert done.returncode and not done.stdout and "no OpenCL device of type accelerator" in done.stderr
