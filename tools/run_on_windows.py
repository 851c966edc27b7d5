"""Runs the tests on Windows' Python for x86-64, under Wine. Its arguments go to pytest."""

import sys

import emulation

HOME = emulation.ROOT / ".venv-windows"

OVERRIDES = (
    "ucrtbase=n,b",  # Microsoft's C library, which comes with this Python. Wine's own lacks what NumPy calls.
    "wbemprox=",  # Wine 8 aborts when `platform` asks this about the system
    "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",  # no downloads, menu entries or debugger
)
NO_COPYFILE2 = "import _winapi; del _winapi.CopyFile2\n"  # Wine 8 lacks it, and `shutil` can do without
# Wine's desktop process holds the output of whoever starts it. If that is a test's child, the test hangs.
DESKTOP_FIRST = "import ctypes; ctypes.windll.user32.GetDesktopWindow()\n"
# Under Wine 8, Python does not start with a file as its output.
THROUGH_A_PIPE = "bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "bash"


def main() -> int:
    emulation.require({"wine": "wine wine64", "micromamba": "micromamba"})
    prefix, packages = HOME / "python", HOME / "packages"
    emulation.install_python(prefix, "win-64")
    # pip goes by this system in choosing what packages depend on.
    emulation.install_packages(packages, ["win_amd64"], "colorama", "tzdata")
    paths = f"Z:{emulation.ROOT / 'src'}\nZ:{packages}\n"  # Wine's drive for the host's files
    (prefix / "Lib/site-packages/fusile.pth").write_text(
        paths + NO_COPYFILE2 + DESKTOP_FIRST, encoding="utf-8"
    )
    environment = {
        "WINEPREFIX": str(HOME / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": ";".join(OVERRIDES),
    }
    return emulation.run_tests([*THROUGH_A_PIPE, "wine", str(prefix / "python.exe")], environment)


if __name__ == "__main__":
    sys.exit(main())
