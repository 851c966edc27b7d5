"""Random numbers are the user's own stream, bit for bit, and leave the generator as Python would."""

import contextlib
import copy
import random
import threading
from random import gauss, randint

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, flattened, state_of
from programs import Programs

import fusile

native = Programs()
NEW, LEGACY, PYTHONS = np.random.default_rng(5), np.random.RandomState(5), random.Random(5)
LONGEST = np.iinfo(np.long).max  # of a legacy generator's integers
X = np.linspace(1, 2, 12)


def assert_same_bits(function, *args, **options):
    """`assert_agrees` forgives a last bit, and a stream must not."""
    compiled = assert_agrees(function, *args, **options)
    results = [each(*copy.deepcopy(args)) for each in (function, compiled)]
    with np.printoptions(floatmode="unique", threshold=10**6):
        assert repr(flattened(results[0], {})) == repr(flattened(results[1], {}))


def continuous(rng, a, b):
    return (
        (rng.random(), rng.standard_normal(), rng.standard_exponential(), rng.standard_cauchy()),
        (
            rng.normal(a, b),
            rng.uniform(a, a + b),
            rng.exponential(a),
            rng.lognormal(sigma=b),
            rng.laplace(a, b),
        ),
        (rng.gumbel(a), rng.logistic(a, b), rng.pareto(a), rng.weibull(a), rng.triangular(0, a, a + b)),
    )


def by_rejection(rng, a, b):
    return rng.gamma(a, b), rng.beta(a, b), rng.standard_t(a), rng.standard_gamma(b), rng.chisquare(a)


def rare(rng, a, b):
    return (
        (rng.f(a, b), rng.power(a), rng.rayleigh(a), rng.wald(a, b), rng.vonmises(a, b)),
        (rng.noncentral_chisquare(a, b), rng.noncentral_f(a, b, 1.0)),
    )


def discrete(rng, a, b):
    return (
        (rng.poisson(a), rng.poisson(100 * b), rng.binomial(10, 0.3), rng.binomial(1000, a / (a + b))),
        (rng.geometric(0.2), rng.zipf(1 + a), rng.logseries(0.5), rng.negative_binomial(a, 0.5)),
        rng.hypergeometric(10, 20, 5),
    )


def repeatedly(draws):
    def many(rng, parameters):
        found = []
        for a, b in parameters:
            found.append(draws(rng, a, b))
        return found

    return many


@pytest.mark.parametrize("rng", [NEW, LEGACY], ids=["new", "legacy"])
@pytest.mark.parametrize("draws", [continuous, by_rejection, rare, discrete])
def test_distributions(draws, rng):
    parameters = np.array([[0.5, 0.3], [1.0, 1.0], [2.5, 0.7], [0.9, 4.0], [0.004, 0.003]] * 40)
    assert_same_bits(repeatedly(draws), rng, parameters[parameters[:, 0] > 0.1 * (draws is not by_rejection)])


def arrays(rng, x):
    return (
        rng.random((3, len(x))),
        rng.normal(x, 2.0),
        rng.normal(x[:, None], x, size=(2, 12, 12)),
        rng.poisson(x),
        rng.uniform(-x, [3.0], len(x)),
        rng.binomial(np.arange(12), 0.5),
        rng.random(0),
    )


def vectors(rng, x):
    return (
        rng.dirichlet(x),
        rng.multinomial(9, x / x.sum(), 2),
        rng.multivariate_normal([0, 1], np.eye(2), (3,)),
    )


def choices(rng, x):
    p = x / x.sum()
    return (
        (rng.choice(7), rng.choice(x), rng.choice([-1, 1]), rng.choice(12, p=p), rng.choice(x, p=p)),
        (rng.choice(x, 20), rng.choice(5, size=(2, 3)), rng.choice(x, 30, p=p)),
        (rng.choice(x, 4, replace=False), rng.choice(12, 3, False, p), rng.choice(9, replace=False)),
    )


def shuffles(rng, x):
    rows, items = x.reshape(4, 3), [k * 0.5 for k in range(100)]
    rng.shuffle(x[::2])
    rng.shuffle(rows)
    rng.shuffle(items)
    return items, rng.permutation(9), rng.permutation(x), rng.permutation(rows)


@pytest.mark.parametrize("rng", [NEW, LEGACY], ids=["new", "legacy"])
@pytest.mark.parametrize("draws", [arrays, vectors, choices, shuffles])
def test_many_at_once(draws, rng):
    assert_same_bits(draws, rng, X)


@pytest.mark.parametrize("bits", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_any_bit_generator(bits):
    def draws(rng, n):
        return [(rng.integers(k + 1), rng.random(dtype=np.float32), rng.normal()) for k in range(n)]

    assert_same_bits(draws, np.random.Generator(getattr(np.random, bits)(3)), 201)


@native.on(NEW, 7)
def integers(rng, n):
    return (
        (rng.integers(n), rng.integers(-n, n, endpoint=True), rng.integers(2**40), rng.integers(2**32)),
        (rng.integers(0, 2, (n, n)), rng.integers(n, size=5, dtype=np.int32), rng.integers(1, 2)),
        (
            rng.integers(0, np.arange(1, n)),
            rng.integers(200, size=9, dtype=np.uint8),
            rng.integers(2, dtype=bool),
        ),
    )


@native.on(LEGACY, 7)
def legacy_integers(rng, n):
    return (
        rng.randint(n),
        rng.randint(-n, min(2**40, LONGEST)),
        rng.randint(0, 3, (n, 2)),
        rng.rand(),
        rng.randn(n, 1),
        rng.rand(2),
    )


@native.on(NEW, np.zeros(5, np.float32))
def single_precision(rng, out):
    rng.standard_normal(dtype=np.float32, out=out)
    return rng.random(3, np.float32), rng.standard_exponential(dtype=np.float32)


@native.on(3, 500)
def made_inside(seed, n):
    first, second = np.random.default_rng(seed), np.random.Generator(np.random.SFC64([seed, 1]))
    third, fourth = np.random.RandomState(seed=seed), random.Random(seed)
    total = 0.0
    for _ in range(n):
        total += first.random() * second.normal() + third.randn() - fourth.random()
    return total, first, third, fourth


class Walker:
    def __init__(self, rng):
        self.rng, self.x = rng, 0

    def step(self):
        self.x += 1 if self.rng.random() < 0.5 else -1


@native.on(NEW, 300)
def in_fields(rng, n):
    walkers = [Walker(rng if k % 2 else np.random.default_rng(k)) for k in range(100)]
    for _ in range(n):
        walkers[rng.integers(100)].step()
    return [each.x for each in walkers]


@native.on(PYTHONS, 400)
def pythons_numbers(rng, n):
    found = []
    for k in range(1, n):
        found.append((rng.random(), rng.randint(-k, k), rng.randrange(k), rng.randrange(9, -k, -3)))
        found.append(
            (rng.uniform(1, k), rng.getrandbits(k % 50 + 1), rng.randrange(2**45), rng.choice((1, 5, 7)))
        )
    return found


@native.on(PYTHONS, 300)
def pythons_distributions(rng, n):
    found = []
    for k in range(1, n):
        found.append((rng.gauss(0, k), rng.normalvariate(1, 2), rng.expovariate(k), rng.triangular(0, 9, 3)))
        found.append(
            (
                rng.gammavariate(k / 50, 1),
                rng.lognormvariate(0, 1),
                rng.paretovariate(3),
                rng.weibullvariate(1, 2),
            )
        )
    return found


@native.on(PYTHONS, list(range(100)))
def pythons_sequences(rng, items):
    rng.shuffle(items)
    return rng.choice(items), rng.choice("ACGT"), rng.sample(items, 3), rng.sample(range(len(items)), 70)


@native.on(PYTHONS, list(range(100)))
def pythons_choices(rng, items):
    return rng.choices(items, k=20), rng.choices(items, weights=items, k=70), rng.choices("ab", [1.0, 3.0])[0]


@native.each()
def test_is_compiled(function, args):
    assert_same_bits(function, *args)


def test_a_legacy_generators_integers_are_longs():
    def draws(rng, n):
        return rng.permutation(np.int64(n)), rng.permutation(np.int8(n)), rng.hypergeometric(9, 9, n, 3)

    assert_same_bits(draws, LEGACY, 5)
    for draw in (lambda rng, n: rng.randint(n), lambda rng, n: rng.choice(n), lambda rng, n: rng.poisson(n)):
        assert_agrees(draw, LEGACY, 2**40, strict=False, native=Native.ANY)  # too large on Windows


def test_the_global_generators():
    def walk(seed, n):
        if seed:
            np.random.seed(seed)
            random.seed(seed)
        total = 0.0
        for _ in range(n):
            total += np.random.normal() + np.random.rand() * np.random.randint(9) + np.random.sample()
            total += random.random() + randint(1, 6) * gauss(0, 1)
        return total

    def outcome(function):
        return function(4, 101), function(0, 51), state_of(np.random.mtrand._rand), random.getstate()

    assert outcome(fusile.jit(walk, strict=True)) == outcome(walk)


def test_an_exit_draws_nothing_twice():
    def grow(rng, n):
        total = 1
        for _ in range(n):
            total = int(rng.integers(2, 9)) * total + int(rng.integers(5))
        return total

    assert_agrees(grow, NEW, 60, native=Native.SOME)


def test_a_callout_draws_in_its_turn():
    def mixed(rng, n):
        total = 0.0
        for k in range(n):
            total += rng.random()
            if k % 1000 == 0:
                total += len(rng.bytes(3))
        return total

    assert_agrees(mixed, NEW, 5000, strict=False)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, k: rng.normal(0, -k),
        lambda rng, k: rng.integers(k, 1),
        lambda rng, k: rng.poisson(np.array([1, -k])),
        lambda rng, k: rng.choice(3, p=[0.5, 0.5, k]),
        lambda rng, k: rng.choice(k, 9, replace=False),
        lambda rng, k: rng.normal(np.zeros(k), size=4),
        lambda rng, k: rng.random(-k),
        lambda rng, k: rng.integers(k * 2**31, dtype=np.int32),
    ],
)
def test_bad_arguments_raise_after_the_earlier_draws(draw):
    assert_raises(ValueError, lambda rng, k: rng.random() + draw(rng, k), NEW, 3)


def test_bad_arguments_of_pythons():
    assert_raises(ValueError, lambda rng, k: rng.random() + rng.randint(k, 1), PYTHONS, 3)
    assert_raises(IndexError, lambda rng, x: rng.random() + rng.choice(x[:0]), PYTHONS, X)


class Loaded(random.Random):
    def random(self):
        return 0.25


def test_a_generator_of_the_users_own_is_obeyed():
    def total(rng, n):
        return sum(rng.uniform(0, 1) + rng.random() for _ in range(n))

    compiled = assert_agrees(total, PYTHONS, 5000, strict=False)
    patched = random.Random()
    patched.random = lambda: 0.25
    assert compiled(Loaded(), 5000) == compiled(patched, 5000) == 2500


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_threads_share_a_stream(make):
    @fusile.jit(strict=True)
    def fill(rng, out):
        for k in range(len(out)):
            out[k] = rng.random()

    rng, outs, whole = make(1), np.zeros((3, 2_000_000)), np.zeros(6_000_000)
    fill(make(1), whole)
    threads = [threading.Thread(target=fill, args=(rng, out)) for out in outs]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert np.array_equal(np.sort(outs, axis=None), np.sort(whole))


def test_an_error_releases_the_lock():
    rng = np.random.default_rng(1)
    with contextlib.suppress(IndexError):
        fusile.jit(lambda rng, x: x[rng.integers(50, 60)], strict=True)(rng, X)
    thread = threading.Thread(target=rng.random, daemon=True)
    thread.start()
    thread.join(20)
    assert not thread.is_alive()
