"""Draws the arguments of a program, as text in terms of three extents, and makes arrays from that text."""

import math

import numpy as np
import sparse_samples
from samples import DTYPES, SPECIAL

EXTENTS = "e0", "e1", "e2"
DTYPE_NAMES = ["float64"] * 6 + ["float32"] * 4 + ["int64", "int32"] + [each.name for each in DTYPES]

_TINY, _SMALL = [3, 2, 1, 4, 5, 7, 8, 0], [9, 10, 13, 15, 16, 17, 24, 31, 32, 33, 47, 63, 65]
_LARGE, _LONG = [97, 100, 127, 128, 130, 200, 257, 300], [513, 1025, 1601, 4099, 8209, 20_011, 70_001]
_MOST_ELEMENTS = 300_000
_SHAPES = {  # the first argument has the first, and the others any
    1: ["e0", "e0", "e0", "e0", "1", "e1, e0", "e0, 1", ""],
    2: ["e0, e1", "e0, e1", "e0, e1", "e1", "e1", "e0", "e0, 1", "1, e1", "e1, e0", "e1, e2", "e1, e1", ""],
    3: ["e0, e1, e2", "e0, e1, e2", "e1, e2", "e2", "e0, 1, e2", "e0, e2, e1", "e1, 1", "e2, e2"],
    4: ["e0, 2, e1, e2", "e0, 2, e1, e2", "e1, e2", "2, 1, 1", "e0, 1, e2, e1"],
}
_NUMBERS = "«2¦-3¦0¦1¦0.5¦-1.25¦0.1¦True¦300¦2**40¦-0.0¦math.inf¦math.nan¦(1-2j)¦"
_NUMBERS += "np.float32(1.5)¦np.int8(-2)¦np.uint64(3)»"
_OVERLAPS = "a«¦[::-1]¦.T¦[1:]¦[:-1]¦[..., 1:]¦[..., ::-1]¦[:1]¦[...]¦.real»"


def _spread(text):
    return [extent.strip() for extent in text.split(",") if extent]


def draw_extents(choices, rank):
    """The longest comes at any place."""
    classes = choices.pick([[_TINY, _SMALL], [_SMALL], [_SMALL], [_TINY, _SMALL, _LARGE], [_SMALL, _LARGE]])
    extents = [choices.pick(choices.pick(classes)) for _ in EXTENTS]
    if choices.one_in(4):
        extents[1] = extents[0]
    if choices.one_in(3 if rank == 1 else 7):
        extents[choices.pick([0, *range(min(rank, 3))])] = choices.pick(_LONG)
    return tuple(extents)


def draw_other_extents(choices, extents):
    """Mostly of the same class as before, which the compiled code must take as it is."""
    if choices.one_in(12):
        return tuple(choices.pick(_TINY + _SMALL + _LARGE[:2]) for _ in extents)
    step = 1 + choices.below(7)
    return tuple(extent if extent in _TINY else extent + step for extent in extents)


def is_affordable(texts, extents, most=_MOST_ELEMENTS):
    sizes = []

    def note(dtype, shape, *_):
        sizes.append(math.prod(max(extent, 1) for extent in shape))
        return np.broadcast_to(0, [max(extent, 0) for extent in shape])

    arrays = evaluate([text for text in texts if "dense(" in text], extents, note, None)
    return max(sizes + [each.size for each in arrays]) <= most


def _draw_array(choices, shape, dtype, values):
    extents, layout = _spread(shape), choices.pick("CCCCCCCFFSSRPBT") if shape else "C"
    axis = choices.below(len(extents)) if layout in "SRP" else 0
    before, view = ":, " * axis, "{}"
    match layout:
        case "F":
            extents, view = extents[::-1], "{}.T"
        case "T":
            extents, view = extents[1:] + extents[:1], "np.moveaxis({}, -1, 0)"
        case "S":
            extents[axis], view = f"2 * {extents[axis]} - 1", f"{{}}[{before}::2]"
        case "R":
            view = f"{{}}[{before}::-1]"
        case "P":
            extents[axis], view = f"{extents[axis]} + 3", f"{{}}[{before}3:]"
        case "B":
            extents, view = extents[1:], f"np.broadcast_to({{}}, [{shape}])"
    return view.format(f"dense({dtype!r}, [{', '.join(extents)}], {values!r})")


def _draw_matrix(choices, dtype):
    kind = choices.pick([sparse_samples.CLASSES[0]] * 3 + sparse_samples.CLASSES).__name__
    dtype = "float32" if dtype == "float16" else dtype
    return choices.spelled(
        f"sparse(sp.{kind}, («e0, e1¦e0, e1¦e0, e1¦e1, e0¦e1, e1»), {dtype!r}"
        "«¦¦¦, messy=True»«¦¦, index=np.int64»«¦, most=1¦, most=40»)"
    )


def draw_arguments(choices, mixture):
    """The text of each argument by its name, and extents for them."""
    is_sparse = mixture == "sparse"
    rank = (
        2
        if is_sparse
        else choices.pick([1, 2, 2, 2, 2, 3] if mixture == "products" else [1, 1, 2, 2, 2, 2, 3, 4])
    )
    dtype, values = choices.pick(DTYPE_NAMES), choices.pick(["whole"] * 4 + ["quarters", "real", "special"])
    values = "whole" if is_sparse and values == "real" else values
    texts = {"a": _draw_array(choices, _SHAPES[rank][0], dtype, values)}
    for name in "bc"[: choices.pick([0, 1, 1, 1, 2, 2, 2])]:
        own = choices.pick(DTYPE_NAMES) if choices.one_in(4) else dtype
        overlaps = choices.one_in(7)
        texts[name] = (
            choices.spelled(_OVERLAPS)
            if overlaps
            else _draw_array(choices, choices.pick(_SHAPES[rank]), own, values)
        )
    if choices.one_in(2 if mixture == "loops" else 4):
        texts["p"] = choices.spelled(_NUMBERS)
    for name in "gh"[: is_sparse and 1 + choices.below(2)]:
        texts[name] = _draw_matrix(choices, choices.pick(DTYPE_NAMES) if choices.one_in(4) else dtype)
    extents = draw_extents(choices, rank)
    # Many operations become scalar loops, over which the interpreter takes long.
    most = _MOST_ELEMENTS if mixture in ("fusion", "products") or choices.one_in(4) else 9000
    while not is_affordable(texts.values(), extents, most) or (is_sparse and max(extents) > 5000):
        extents = tuple(extent // 3 if extent == max(extents) else extent for extent in extents)
    return texts, extents


def _values(dtype, shape, kind, rng):
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return np.stack([_values(part, shape, kind, rng) for _ in "ri"], -1).view(dtype)[..., 0]
    whole = rng.integers(0 if dtype.kind in "bu" else -4, 2 if dtype.kind == "b" else 5, shape)
    if kind == "whole" or dtype.kind == "b":
        return whole.astype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        rare = [*SPECIAL, *SPECIAL, info.max, -info.max, info.smallest_subnormal, info.tiny, 1 + info.eps]
        usual = rng.normal(size=shape) * 3 if kind == "real" else whole / 4
    else:
        info = np.iinfo(dtype)
        rare = [info.min, info.max, info.min + 1, info.max // 2 + 1, info.bits, info.bits - 1]
        usual = rng.integers(info.min, info.max, shape, dtype) if kind == "real" else whole * 5
    share = rng.choice([0.02, 0.3]) if kind == "special" else 0
    return np.where(rng.random(shape) < share, rng.choice(np.array(rare, dtype), shape), usual.astype(dtype))


def evaluate(texts, extents, dense, sparse):
    scope = {"np": np, "sp": sparse_samples.sp, "math": math, "dense": dense, "sparse": sparse}
    scope |= zip(EXTENTS, extents)
    values = []
    for text in texts:
        values.append(eval(text, scope))
        scope.setdefault("a", values[0])
    return values


class Arguments:
    """The arguments of one call. Each copy of them has the same values, layouts and overlaps."""

    def __init__(self, texts, extents):
        self._texts, self._extents, self._made = texts, extents, []
        rng = np.random.default_rng(extents)

        def dense(dtype, shape, kind):
            shape = [max(extent, 0) for extent in shape]
            self._made.append(_values(np.dtype(dtype), math.prod(shape), kind, rng).reshape(shape))
            return self._made[-1]

        def sparse(*description, **options):
            self._made.append(sparse_samples.matrix(*description, seed=rng.integers(99), **options))

        evaluate(texts, extents, dense, sparse)

    def copy(self, place=np.copy):
        """The arguments, and all the memory that they are views of. `place` copies one array."""
        memory, made = [], iter(self._made)

        def make(*_, **__):
            original = next(made)
            memory.append(
                place(original)
                if isinstance(original, np.ndarray)
                else sparse_samples.copied(original, place)
            )
            return memory[-1]

        return evaluate(self._texts, self._extents, make, make), memory
