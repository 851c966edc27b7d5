"""What the tests of devices share."""

import re
import subprocess

from agreement import assert_agrees

import fusile
from fusile.runtime.devices import cuda, opencl


def assert_agrees_on_device(target, function, *args, summed=True, native=None, **options):
    """NumPy's outcome, from a call that has used the device."""
    compiled = (
        function
        if hasattr(function, "explain")
        else fusile.jit(function, strict=True, target=target, **options)
    )
    with Launches() as launches:
        assert_agrees(compiled, *args, summed=summed, native=native)
    assert launches, "nothing was launched"
    return compiled


class Launches(list):
    """The number of blocks of each launch."""

    def __enter__(self):
        self.plain = {queue: queue.launch for queue in (cuda.CudaQueue, opencl.OpenClQueue)}
        for queue, plain in self.plain.items():
            queue.launch = lambda *arguments, plain=plain: self.append(arguments[2]) or plain(*arguments)
        return self

    def __exit__(self, *error):
        for queue, plain in self.plain.items():
            queue.launch = plain


def assemble(text, architecture, folder):
    """The registers and the spilled bytes of each kernel. Fails unless `ptxas` takes the text."""
    (folder / "kernel.ptx").write_text(text)
    command = ["ptxas", "-v", f"-arch={architecture}", folder / "kernel.ptx", "-o", folder / "kernel.cubin"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    spilled = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    return list(map(int, re.findall(r"Used (\d+) registers", done.stderr))), sum(
        int(n) for pair in spilled for n in pair
    )
