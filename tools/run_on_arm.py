"""Runs the tests on Linux for AArch64, under QEMU. Its arguments go to pytest."""

import shlex
import sys
from pathlib import Path

import emulation

HOME = emulation.ROOT / ".venv-arm"
QEMU = "qemu-aarch64-static"
LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")  # where Debian has them
NEWEST_GLIBC = 36

# As in Graviton 2 and Ampere Altra. QEMU's default has pointer authentication, which it is slow at.
CPU = "neoverse-n1"
# LLVM learns of the CPU from this file, and QEMU would show it the host's.
CPUINFO = """\
processor\t: 0
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU part\t: 0xd0c
"""
# These look at the process from outside, or depend on where the system maps pages. They would see QEMU.
BEYOND_QEMU = (
    "tests/runtime/test_loader.py::test_code_loads_where_free_pages_lie_far_apart",
    "tests/runtime/test_loader.py::test_code_is_unmapped_with_its_library",
    "tests/runtime/test_loader.py::test_code_outlives_the_finalizers_of_its_cycle",
    "tests/runtime/test_memory.py::test_the_system_may_take_the_pages_beyond_the_pools_share",
    "tests/runtime/test_symbols.py::test_gdb_stops_in_a_kernel_and_unwinds_to_the_program",
    "tests/runtime/test_symbols.py::test_perf_names_kernels_even_after_a_fork",
)


def overlay() -> Path:
    """The files that the emulated program sees in place of the host's."""
    root = HOME / "root"
    (root / "proc").mkdir(parents=True, exist_ok=True)
    (root / "proc/cpuinfo").write_text(CPUINFO)
    if not (root / "lib").is_symlink():
        (root / "lib").symlink_to(LIBRARIES)
    return root


def launcher(prefix: Path) -> Path:
    """A script that Python takes for itself, so that the tests can start `sys.executable`."""
    script = prefix / "bin/emulated-python"
    command = QEMU, "-cpu", CPU, "-L", overlay(), "-0", script, prefix / "bin/python3"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script


def main() -> int:
    emulation.require(
        {
            QEMU: "qemu-user-static",
            f"{LIBRARIES}/libc.so.6": "libc6-arm64-cross",
            f"{LIBRARIES}/libstdc++.so.6": "libstdc++6-arm64-cross",
            "micromamba": "micromamba",
        }
    )
    prefix, packages = HOME / "python", HOME / "packages"
    emulation.install_python(prefix, "linux-aarch64")
    glibcs = ["2014", *(f"_2_{minor}" for minor in range(17, NEWEST_GLIBC + 1))]
    emulation.install_packages(packages, [f"manylinux{glibc}_aarch64" for glibc in glibcs])
    paths = f"{emulation.ROOT / 'src'}\n{packages}\n"
    (prefix / f"lib/python{emulation.PYTHON_VERSION}/site-packages/fusile.pth").write_text(paths)
    options = " ".join(f"--deselect={name}" for name in BEYOND_QEMU)
    return emulation.run_tests([str(launcher(prefix))], {"PYTEST_ADDOPTS": options})


if __name__ == "__main__":
    sys.exit(main())
