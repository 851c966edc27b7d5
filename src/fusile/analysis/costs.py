"""What everything costs, roughly, in picoseconds.

Analyses count things, such as points, instructions and calls, and take their prices from here. These are a
model's times and never the clock's, so a program compiles the same way on a busy machine.
"""

from fusile.operations import FOREIGN, DType

NANOSECOND, MICROSECOND, MILLISECOND = 10**3, 10**6, 10**9

# Machine code on a CPU
CYCLE = 500  # one simple instruction, or one point of a kernel
GATHER = 8 * CYCLE  # of one register of lanes
TRIP = 8 * CYCLE  # of a loop in the host program
LAUNCH = 60 * CYCLE
STORE_AND_LOAD = 6 * CYCLE  # of a temporary; fusion compares this with computing it again
MULTIPLY_ADD = 60  # one term of a matrix product
MOVED_ELEMENT = 8 * MULTIPLY_ADD  # one that a matrix product reads or writes
CROWDED_LOAD = 8  # more for a register tile's load, if its rows outnumber the ways of their set in the cache
RUN_OF_TERMS = 300  # for one row of a register tile to start on a contiguous run of its terms
SORTED_ELEMENT = 4 * CYCLE
KERNEL_TILE = 12 * MICROSECOND  # long enough that handing it to a thread pays
LOOP_TILE = 25 * MICROSECOND  # of a prelude's parallel loop
WORTH_THREADS = 30 * MICROSECOND
KERNEL_WORTH_THREADS = 100 * MICROSECOND  # such a kernel uses threads better than the loop around it would
BETWEEN_POLLS = CYCLE << 18
WORTH_UNLOCKING = CYCLE << 19  # shorter work keeps the GIL: getting it back can cost more than the work

# A device, beside that CPU
DEVICE_LAUNCH = 8 * MICROSECOND
DEVICE_POINT = 10
ROUND_TRIP = 15 * MICROSECOND
TRANSFERRED_ELEMENT = 500
DEVICE_HOST_OPERATION = 400 * NANOSECOND  # Python runs the host program
DEVICE_HOST_SPARSE_POINT = 5 * NANOSECOND

# A function as its author wrote it, in Python and NumPy
UFUNC_CALL = 450 * NANOSECOND
SCALAR_UFUNC_CALL = 200 * NANOSECOND
REDUCTION_CALL = 2 * MICROSECOND
SPARSE_CALL = 4 * MICROSECOND
NUMPY_ELEMENT = 250
SPARSE_ENTRY = NANOSECOND
SUBSCRIPT = 60 * NANOSECOND
PYTHON_ARITHMETIC = 30 * NANOSECOND
PYTHON_TRIP = 30 * NANOSECOND

# Calling machine code from Python
REGION_CALL = 400 * NANOSECOND
GUARD = 25 * NANOSECOND
BOXED_RESULT = 100 * NANOSECOND
CALLOUT = 120 * NANOSECOND  # beyond what the statement takes in Python
RECHECK = 15 * NANOSECOND  # of one slot, after a callout
SETTLING = 600 * NANOSECOND  # more for a callout, since objects are written back and then used in place
BETWEEN_REGIONS = 1500 * NANOSECOND  # leaving one region, and entering the next
ENTERING_LOOP = 6 * MICROSECOND  # through its runner
EXIT = 15 * MICROSECOND  # to Python, and back into the loop
EXIT_WITH_HEAP = 45 * MICROSECOND
MISS = 100 * MICROSECOND  # finding that no variant fits
MOST_CREDIT, MOST_DEBT = MILLISECOND, 500 * MICROSECOND  # of a loop's ledger
PART_CALL = 4 * MICROSECOND  # of a script

# A script's host program, as generated Python
HOSTED_CALL = MICROSECOND
HOSTED_SCALAR = 100 * NANOSECOND
HOSTED_ACCESS = 250 * NANOSECOND
HOSTED_STATEMENT = 3 * MICROSECOND
FRESH_ELEMENT = 1800  # NumPy faults new pages in, where machine code reuses its pool
STREAMED_ELEMENT = 1200
INDEXED_ELEMENT = 10 * NANOSECOND
UFUNC_INSTRUCTION = 250  # for each element
BLAS_TERM = 40
INTEGER_TERM = 1500  # NumPy has no BLAS for integers

# Compiling
LOADING_LLVM = 10 * MILLISECOND  # with the run time, for a script's first part
COMPILING_PART = 80 * MILLISECOND
COMPILING_STATEMENT = 25 * MILLISECOND
COMPILING_OPERATION = MILLISECOND
REPAID_OVER_RUNS = 100  # the cache repays compiling in later runs, so code need only save a share of it now
RECOMPILING_ALLOWANCE = 2000 * MILLISECOND  # for a function's loops, beyond what their trips repay
BUILDING_LINE = 300 * MICROSECOND  # of generated Python


def cycles(time: int) -> int:
    """For comparing a time with a count of points or instructions, as generated code does."""
    return time // CYCLE


def _table(*rows: tuple[int, str]) -> dict[str, int]:
    return {name: count for count, names in rows for name in names.split()}


DRAW = 200 * NANOSECOND  # of one random number, through Python
# What a routine of the heap saves, against Python doing the same.
HEAP_SAVINGS = _table(
    (-250 * NANOSECOND, "given"),
    (-150 * NANOSECOND, "call freeze"),
    (15 * NANOSECOND, "length entry order concatenate"),
    (25 * NANOSECOND, "item field find character set_item set_field store append insert delete append_item"),
    (50 * NANOSECOND, "new part repeat text_part swap splice"),
)

# What it costs to bring one of Python's objects onto the heap, on the scale of those savings.
ADOPTED_TUPLE, ADOPTED_PAIR, ADOPTED_OBJECT = 280 * NANOSECOND, 350 * NANOSECOND, 550 * NANOSECOND

_FOREIGN = 400  # a function of SciPy's, which takes one lane at a time
_INTEGER = _table(
    (3, "left_shift right_shift sign clip fma reciprocal"),
    (8, "bitwise_count"),
    (20, "floor_divide remainder fmod"),
    (30, "power"),
    (300, "gcd lcm"),
)
_FLOAT = _table(
    (3, "maximum minimum reduce_maximum reduce_minimum fmax fmin clip copysign"),
    (6, "sign heaviside modf_fraction spacing frexp_mantissa frexp_exponent"),
    (8, "divide reciprocal sqrt nextafter"),
    (15, "exp exp2 hypot"),
    (20, "sin cos tanh expit expm1 log log2 log10 log1p fmod ldexp xlogy"),
    (28, "erf arcsin arccos arctan arctan2 sinh cosh remainder logit"),
    (45, "tan arcsinh arccosh arctanh logaddexp logaddexp2 cbrt floor_divide erfinv erfcinv"),
    (75, "power float_power erfc gammaln psi ndtr ndtri"),
)
_COMPLEX = _table(
    (4, "multiply square fma"),
    (10, "less less_equal greater greater_equal maximum minimum reduce_maximum reduce_minimum fmax fmin"),
    (15, "absolute clip"),
    (40, "divide reciprocal sign"),
    (80, "exp sqrt"),
    (130, "exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"),
    (300, "arcsin arccos arctan arcsinh arccosh arctanh power float_power"),
)


def cost(name: str, dtype: DType) -> int:
    """The cycles that an elementwise operation takes, for one register of lanes."""
    if name.startswith(FOREIGN):
        return _FOREIGN
    if dtype.kind == "c":
        return _COMPLEX.get(name, 2)
    if dtype.kind != "f":
        return _INTEGER.get(name, 1)
    count = _FLOAT.get(name, 1)
    if dtype.itemsize == 2:
        return count + 2
    return count * 4 // 3 if dtype.itemsize == 8 and count > 6 else count  # longer polynomials
