"""The names of the routines, and the types that they come in."""

from dataclasses import dataclass

INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
HALVES = ("float16", "bfloat16")


def bits_of(dtype: str) -> int:
    return int("".join(filter(str.isdigit, dtype)))


def supports(operand_dtype: object, result_dtype: object) -> bool:
    """Whether there are routines for these types, given as NumPy dtypes or their names.

    Integers are widened to the result's type and wrap in it. Half precision gives float32.
    """
    operand, result = str(operand_dtype), str(result_dtype)
    if operand in INTEGERS:
        return result in INTEGERS and bits_of(operand) <= bits_of(result)
    if operand in HALVES:
        return result == "float32"
    return operand == result and operand in (*COMPLEX_PARTS, *COMPLEX_PARTS.values())


@dataclass(frozen=True)
class Routine:
    """One native function. Sizes and strides are its arguments, so they are no part of its name."""

    kind: str
    operand_dtype: str
    result_dtype: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "operand_dtype", str(self.operand_dtype))
        object.__setattr__(self, "result_dtype", str(self.result_dtype))
        if not supports(self.operand_dtype, self.result_dtype):
            raise ValueError(f"no microkernel multiplies {self.operand_dtype} into {self.result_dtype}")

    @property
    def symbol(self) -> str:
        return f"fusile_{self.kind}_{self.operand_dtype}_{self.result_dtype}"

    def sibling(self, kind: str) -> "Routine":
        """The routine of another kind that serves the same types."""
        if kind == "block":
            return Routine(kind, *self.kernel_dtypes)
        return Routine(kind, self.operand_dtype, self.result_dtype)

    @property
    def kernel_dtypes(self) -> tuple[str, str]:
        """The types of the register kernel that does the work once packing has converted the operands."""
        operand, result = self.operand_dtype, self.result_dtype
        if result not in INTEGERS:
            real = COMPLEX_PARTS.get(result, result)
            return real, real
        signed = result.removeprefix("u")
        if signed == "int32" and operand in ("int8", "uint8", "int16"):
            return "int8" if operand == "int8" else "int16", signed
        return signed, signed
