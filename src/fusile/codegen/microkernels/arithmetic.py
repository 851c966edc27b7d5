"""What a pair of types means on a machine: tile shapes, conversions and the multiply-add.

A register kernel sees only real *words*. One *step* along K multiplies a word of A by a row of words
of B. Packing reduces every other type to that:

- narrow integers share a word, `depth` at a time, and one instruction sums their products;
- half precision is widened;
- a complex product is a real one of twice the width and depth, where an element of A becomes the
  words (re, im) of two steps and an element of B the rows (re, im) and (-im, re).
"""

from fusile.codegen.microkernels.routine import COMPLEX_PARTS, HALVES, INTEGERS, Routine, bits_of
from fusile.lowlevel import ir
from fusile.lowlevel.code import F32, F64, I8, I16, I32, Type, Value, suffix, vector
from fusile.lowlevel.machines import Machine

# By vector bytes: the feature that an instruction needs, and its intrinsic.
_PMADDWD = {
    16: (None, "llvm.x86.sse2.pmadd.wd"),
    32: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    64: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}


def _scalar_type(dtype: str) -> Type:
    if dtype in INTEGERS or dtype in HALVES:
        return ir.integer(bits_of(dtype))
    return F32 if COMPLEX_PARTS.get(dtype, dtype) == "float32" else F64


def size_of(type: Type) -> int:
    """Bytes in a scalar."""
    return type.width // 8 if type.is_integer else 4 if type == F32 else 8


class Arithmetic:
    def __init__(self, routine: Routine, machine: Machine) -> None:
        self.routine, self.machine = routine, machine
        factor_dtype, total_dtype = routine.kernel_dtypes
        shape = machine.product_tile

        self.parts = 2 if routine.operand_dtype in COMPLEX_PARTS else 1
        self.stored = _scalar_type(routine.operand_dtype)  # one part of an element of A or B
        self.total = _scalar_type(total_dtype)  # one part of an element of C
        self.factor, self.depth = self.total, 1  # what a word holds, and how many
        if factor_dtype != total_dtype:
            if shape.byte_depth == 4 and factor_dtype == "int8":
                self.factor, self.depth = I8, 4
            else:
                self.factor, self.depth = I16, 2 if shape.byte_depth == 2 else 1
        self.word = self.factor if self.depth == 1 else I32

        self.operand_bytes = size_of(self.stored) * self.parts
        self.result_bytes = size_of(self.total) * self.parts
        self.word_bytes = size_of(self.word)
        self.lanes = machine.vector_bytes // size_of(self.total)
        self.tile_rows = shape.rows
        self.tile_words = shape.vectors * self.lanes
        self.tile_columns = self.tile_words // self.parts
        self.k_block = shape.k_block * self.depth // self.parts  # in elements

    @property
    def needs_conversion(self) -> bool:
        return self.depth > 1 or self.stored != self.word

    @property
    def has_masks(self) -> bool:
        """Whether to use masked loads and stores. Without AVX-512 they are slow or absent."""
        return "avx512f" in self.machine.features

    @property
    def is_native(self) -> bool:
        """Whether an element of an operand is a word already."""
        return self.parts == 1 and not self.needs_conversion

    def steps(self, k: Value) -> Value:
        """How many steps cover `k` elements."""
        return (k + (self.depth - 1)).op("udiv", self.depth) * self.parts

    def convert(self, stored: Value) -> Value:
        """Lanes of an operand, as factors."""
        dtype = self.routine.operand_dtype
        if dtype == "bfloat16":
            return (stored.cast("zext", I32) << 16).cast("bitcast", F32)
        if dtype == "float16":
            return self._widen_half(stored)
        if self.stored == self.factor:
            return stored
        return stored.cast("zext" if dtype.startswith("u") else "sext", self.factor)

    def _widen_half(self, bits: Value) -> Value:
        if self.machine.architecture == "aarch64" or "f16c" in self.machine.features:
            return bits.cast("bitcast", ir.F16).cast("fpext", F32)
        # LLVM would call a library function that Python processes lack.
        wide = bits.cast("zext", I32)
        magnitude = (wide & 0x7FFF) << 13
        finite = (magnitude.cast("bitcast", F32) * 2.0**112).cast("bitcast", I32)
        unsigned = (magnitude >= 0x7C00 << 13).select(magnitude | 0x7F800000, finite)
        return (unsigned | ((wide & 0x8000) << 16)).cast("bitcast", F32)

    def multiply_add(self, total: Value, a: Value, b: Value) -> Value:
        """`total + a * b`, for vectors of words."""
        if total.is_float:
            return a.intrinsic("fma", b, total) if self.machine.has_fma else total + a * b
        if self.factor == self.total:
            return total + a * b
        code, machine = total.code, self.machine
        a, b = (words.reinterpret(vector(self.factor, words.lanes * self.depth)) for words in (a, b))
        if self.depth == 4 and "dotprod" in machine.features:
            name = f"llvm.aarch64.neon.sdot.{suffix(total.type)}.{suffix(a.type)}"
            return code.call(name, total.type, total, b, a)
        if self.depth == 2 and machine.architecture == "x86_64":
            if machine.vector_bytes == 64 and "avx512vnni" in machine.features:
                return code.call("llvm.x86.avx512.vpdpwssd.512", total.type, total, a, b)
            feature, name = _PMADDWD[machine.vector_bytes]
            if feature is None or feature in machine.features:
                return total + code.call(name, total.type, a, b)
        products = a.cast("sext", self.total) * b.cast("sext", self.total)
        for first in range(self.depth):
            total += products.shuffle(range(first, products.lanes, self.depth))
        return total
