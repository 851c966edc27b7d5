"""Structured arrays and their rows."""

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused, assert_same, programs

import fusile

FIELDS = [("id", "i2"), ("x", "f8"), ("m", "f4"), ("pos", "f8", (3,)), ("at", "M8[s]"), ("ok", "?")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
POINT = np.dtype([("x", "f8"), ("y", "f8")])
NESTED = np.dtype([("tag", "S3"), ("a", POINT), ("z", "c16"), ("grid", "i4", (2, 2))])


def bodies(dtype, shape=20):
    rng, p = np.random.default_rng(0), np.zeros(shape, dtype)
    p["id"] = rng.permutation(p.size).reshape(p.shape)
    for name in ("x", "m", "pos"):
        p[name] = rng.integers(1, 9, p[name].shape) / 4
    p["at"], p["ok"] = rng.integers(0, 10**9, p.shape), rng.random(p.shape) < 0.5
    return p


def energy(p):
    total = 0.0
    for i in range(len(p)):
        total += p[i]["m"] * p["x"][i] + np.sum(p[i]["pos"] ** 2) + p["pos"][i, 1]
    return total


def drift(p, dt):
    for body in p:
        if body["ok"]:
            body["x"] += dt
            body["pos"] *= 2
            body["at"] += np.timedelta64(1, "D")
        body["id"] = body["id"] + 1


def columns(p):
    p["x"] += p["m"] * 2
    x = p["x"]
    x[::2] = -1
    x[x > 2] = 7
    p["pos"][:, 0] = p["id"]
    p["m"] = 3
    return x, p["x"].sum(), np.sqrt(p["pos"]).max(axis=0), p["at"].min(), p["m"][p["id"]], x.copy()


def picking(p):
    order = np.argsort(p["id"])
    return p[p["x"] > 1], p[order], p[::-2], p[[1, -1]], p[3], p[order[0]].copy(), p, p[None, 2:4]


def overwriting(p):
    p[p["id"] < 3] = p[0]
    p[[4, 5]] = p[[5, 4]]
    p[10:15] = p[11:16]
    p[6] = (1, 2.5, 3, (4, 5, 6), np.datetime64("2020-01-01"), True)
    p[7] = 0
    p["x"][[8, 9]] = [0.5, 1.5]


def insertion_sort(p):
    for i in range(1, len(p)):
        row, j = p[i].copy(), i
        while j > 0 and p[j - 1]["id"] > row["id"]:
            p[j] = p[j - 1]
            j -= 1
        p[j] = row


def swap_of_views(p):
    p[0], p[1] = p[1], p[0]  # rows are views, so this duplicates one


def heaviest(p):
    best = None
    for body in p:
        if best is None or body["m"] > best["m"]:
            best = body
    best["id"] = -1
    return best, p[:5] if best["ok"] else p[5:]


def unpacking(p):
    total = 0.0
    for number, x, m, pos, _, ok in p:
        total += number * x + m * pos[0] + ok
    return total, p[0][1], len(p[0]), p.shape, p.dtype.names, p.nbytes, isinstance(p[0], np.void)


def making(p):
    out = np.zeros(len(p), p.dtype)
    other = np.ones((2, 3), dtype=[("a", "f4"), ("b", np.int64, 2)])
    for i, body in enumerate(p):
        out[i]["x"] = body["x"] * i
    listed = np.array([(1, p[0]["x"]), (2, 3.5)], dtype=np.dtype([("n", "i1"), ("v", "f8")], align=True))
    return (
        out,
        out["x"],
        other,
        listed,
        np.zeros_like(p),
        p.copy(),
        np.array([p[2], p[1]]),
        np.zeros(2, "i4,f8"),
    )


def some_fields(p):
    p[["x", "m"]][1:] = p[["x", "m"]][:-1]
    p[["id", "x"]] = (1, 2)
    return p[["m", "id"]], p[["x", "m"]].astype(POINT)


def rearranging(p):
    joined = np.concatenate([p[:3], p[-2:]])
    return joined, np.append(p, p[0]), np.roll(p, 3), p.reshape(4, -1).T, np.repeat(p, 2), p.take([1, 0])


def sorting(p):
    order, ordered = np.argsort(p, order="m"), np.sort(p, order=["ok", "x"])
    p.sort(order="id")
    return order, ordered


PROGRAMS = [energy, columns, picking, overwriting, insertion_sort, swap_of_views, heaviest, unpacking]


@pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])
@pytest.mark.parametrize("program", [*PROGRAMS, making, some_fields, rearranging, sorting])
def test_programs(program, dtype):
    assert_agrees(program, bodies(dtype))


@pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])
def test_any_strides_and_lengths(dtype):
    compiled = assert_agrees(drift, bodies(dtype), 0.5)
    for p in (bodies(dtype, 60)[::-3], bodies(dtype, 0), bodies(dtype, 9000)):
        assert_agrees(compiled, p, 0.5)


def test_long_columns():
    def scaled(p):
        p["x"] = p["x"] * p["m"] + p["pos"].sum(axis=1)
        return p[p["ok"]]["x"] * 2

    for dtype in (PACKED, ALIGNED):
        assert_agrees(scaled, bodies(dtype, 30_000))


def test_two_axes():
    def cells(grid):
        for i in range(grid.shape[0]):
            for j in range(grid.shape[1]):
                grid[i, j]["x"] = grid[i][j]["m"] + i
        return grid[:, 1], grid[..., ::2], grid[grid["ok"]], grid[:, [2, 0]], grid["x"] + 1, grid.copy()

    for dtype in (PACKED, ALIGNED):
        assert_agrees(cells, bodies(dtype, (10, 12)).T)


def test_nested_records_and_fields_that_are_only_copied():
    def update(p):
        for row in p:
            row["a"]["y"] = row["z"].imag + row["grid"][1, 0]
            row["z"] *= 2j
        p[0] = p[-1]
        return p["a"], p["a"]["y"] * 2, p[1]["a"], p["z"].conj(), p["grid"].sum(axis=0)

    p = np.array([(b"ab%d" % n, (n, 0), n + 1j, np.full((2, 2), n)) for n in range(10)], NESTED)
    assert_agrees(update, p)
    assert_refused("the field `tag` has the dtype", lambda p: p[0]["tag"], p)


def test_a_record_of_one_word():
    def flipped(p):
        p[1]["b"] = 7
        return p[::-1].copy(), p[p["a"] > 1], p["b"] + p["a"]

    assert_agrees(flipped, np.array([(n, -n) for n in range(12)], [("a", "i4"), ("b", "i4")]))


def test_recarrays():
    def kick(p):
        for body in p:
            body.x += body.m
        p.m = p.x * 2
        return p[p.ok], p.x, p[2], p.size, p

    assert_agrees(kick, bodies(ALIGNED).view(np.recarray))


def test_a_row_as_an_argument():
    def double(body):
        body["x"] *= 2
        return body

    p, compiled = bodies(PACKED), fusile.jit(double, strict=True)
    wanted = p["x"] * 2
    assert all(compiled(body) is body for body in p)
    assert_same(wanted, p["x"].copy())
    assert len(programs(compiled)) == 1


def test_unaligned_fields_as_arguments():
    def since(x, at):
        x[1:] += 1
        return x * (at - at[0]).astype(float), at[1], x

    p = bodies(PACKED)
    compiled = assert_agrees(since, p["x"], p["at"])
    assert_agrees(compiled, p["x"].copy(), p["at"].copy())
    assert len(programs(compiled)) == 2


def test_no_write_to_an_unaligned_field_is_lost():
    def through_a_view(p):
        p["x"].reshape(4, 5)[0] = 9

    def in_place(p):
        np.cumsum(p["m"].astype(float), out=p["x"])
        p["m"].sort()

    assert_refused("align=True", through_a_view, bodies(PACKED))
    assert_agrees(in_place, bodies(PACKED), strict=False, native=Native.ANY)


def test_each_dtype_has_its_own_program():
    compiled = fusile.jit(lambda p: p[0]["x"], strict=True)
    p = np.array([(1, 2)], [("x", "f8"), ("y", "f8")])
    assert compiled(p) == compiled(p.astype([("x", "f8"), ("y", "f8")])) == 1
    assert len(programs(compiled)) == 1
    p.dtype.names = "y", "x"
    assert compiled(p) == 2


def test_results_do_not_share_their_names():
    compiled = fusile.jit(lambda n: np.zeros(n, [("a", "f8")]), strict=True)
    compiled(3).dtype.names = ("b",)
    assert compiled(3).dtype.names == ("a",)


def test_errors():
    def store(p, i, value):
        p[0]["x"] = 5
        p[i] = (1, 2, 3, 4, 5, value, 7) if value < 0 else p[0]
        p[1]["id"] = value

    for error, i, value in ((IndexError, 20, 1), (OverflowError, 1, 10**6), (ValueError, 1, -1)):
        assert_raises(error, store, bodies(PACKED), i, value)
    assert_raises(ValueError, lambda p: p["missing"], bodies(PACKED))
    assert_raises(IndexError, lambda p: p[1, 0], bodies(PACKED))
    frozen = bodies(PACKED)
    frozen.flags.writeable = False
    assert_raises(ValueError, drift, frozen, 1.0)


def test_python_goes_on_with_records_after_an_exit():
    def overflowing(p):
        out, product = np.zeros(len(p), POINT), 1
        for i, body in enumerate(p):
            last, when = out[i], body["at"]
            body["x"] += 1
            product *= 1_000_003
            last["y"] = body["x"] + (when > p[0]["at"])
        return out, product

    assert_agrees(overflowing, bodies(PACKED), native=Native.SOME)


def test_callouts_take_and_give_records_and_times():
    def logged(p, log):
        total = 0.0
        for i in range(len(p)):
            body = p[i]
            for _ in range(50):
                total += body["x"]
            if i % 500 == 0:
                log.append(str(body))
                day = np.busday_offset(body["at"].astype("M8[D]"), 1, roll="forward")
                pair = np.fromiter([(i, 2), (3, 4)], POINT)
                body["at"] = day
                total += pair[0]["x"]
        return total

    compiled = assert_agrees(logged, bodies(PACKED, 3000), [], strict=False)
    assert any(each.signature.probes for each in programs(compiled))
