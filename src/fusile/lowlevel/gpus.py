"""What the compiler needs to know of a CUDA GPU or an OpenCL device."""

from dataclasses import dataclass, replace

from fusile.lowlevel.machines import KIB, MACHINES, Machine

CUDA, OPENCL = "cuda", "opencl"
# The CUDA driver compiles PTX for any later GPU too. CUDA 13 starts at 75.
ARCHITECTURES = (70, 75, 80, 86, 89, 90, 100, 120)


@dataclass(frozen=True)
class Gpu:
    api: str
    name: str  # for CUDA, the architecture
    warp: int = 32  # threads that can exchange registers; 1 where all exchange goes through memory
    most_threads: int = 1024  # in a block
    shared_bytes: int = 48 * KIB
    parameter_bytes: int = 4 * KIB
    has_float64: bool = True
    has_subnormals: bool = True  # of float32, with infinities, NaN and rounding to the nearest
    has_exact_division: bool = True  # of float32, and its square root

    @property
    def identity(self) -> str:
        """Everything that code for this device depends on."""
        return repr(self)

    @property
    def thread(self) -> Machine:
        """One thread, as elementwise math sees it."""
        features = frozenset({"fma", "f16c", "max.nan"} if self.api == CUDA else {"fma"})
        return replace(MACHINES["sse2"], name=self.api, architecture="gpu", cpu=self.name, features=features)


def cuda_gpu(capability: int) -> Gpu:
    """For a compute capability such as 90, which must not be below the first of `ARCHITECTURES`."""
    return Gpu(CUDA, f"sm_{max(each for each in ARCHITECTURES if each <= capability)}")
