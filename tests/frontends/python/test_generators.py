"""Generators and iterators run as loops, and Python can take over in the middle of any."""

import functools
import itertools
import operator

import numpy as np
from agreement import Native, assert_agrees, assert_refused
from programs import Programs
from samples import sample

native, exiting = Programs(), Programs()


def primes(limit):
    yield 2
    for n in range(3, limit, 2):
        if all(n % d for d in range(3, int(n**0.5) + 1, 2)):
            yield n


def windows(items, size):
    for k in range(len(items) - size):
        yield items[k : k + size]


@native.on(200)
def own_generators(n):
    total = last = 0
    for p in primes(n):
        if p > 150:
            break
        if p % 4 == 1:
            continue
        total, last = total + p, p
    else:
        total = -1
    return total, last, list(primes(n)), max(sum(w) for w in windows(list(primes(n)), 3))


@native.on(sample(50))
def lazily(x):
    doubled = (2 * v for v in x)
    x[0] = 100
    for k, v in enumerate(doubled):
        x[(k + 1) % 50] = v / 3
    return next((k for k in range(50) if x[k] < 1), -1)


@native.on(list(range(80)))
def mapping(items):
    odd = filter(lambda n: n % 2, map(abs, items))
    sums = list(map(operator.add, items, items[1:]))
    pairs = sorted(zip(items, sums), key=operator.itemgetter(1), reverse=True)
    return functools.reduce(lambda a, b: (3 * a + b) % 1009, odd), pairs, functools.reduce(max, sums, 7)


@native.on(list(range(9)))
def choosing(items):
    return (
        [a * b - c for a, b, c in itertools.product(items, range(3), (4, 5))],
        list(itertools.combinations(items, 3)),
        list(itertools.combinations_with_replacement(range(4), 2)),
        list(itertools.permutations(items[:5], 3)),
    )


@native.on([])
def choosing_from_nothing(items):
    return list(itertools.combinations(items, 2)), list(itertools.product(items, repeat=2))


@native.on(3)
def choosing_from_mixed_constants(count):
    return list(itertools.product(range(count), (1, 2.5, None)))


@native.on(list(range(70)))
def streams(items):
    squares = (n * n for n in itertools.count(1))
    return (
        list(itertools.islice(squares, 2, 20, 3)),
        list(itertools.accumulate(itertools.chain(items, range(3)))),
        [b - a for a, b in itertools.pairwise(itertools.takewhile(lambda n: n < 9, items))],
        [a + b for a, b in zip(itertools.cycle((1, 2)), items)],
        sum(itertools.repeat(2, len(items))),
    )


@native.on(sample((9, 11)), sample((11, 9)))
def over_arrays(a, b):
    total = 0.0
    for index in np.ndindex(a.shape):
        total += a[index] * index[0]
    for (i, j), v in np.ndenumerate(b):
        a[j, i] += v
    for u, v in zip(a.flat, b.flat):
        total += u * v
    a.flat[3] = 0
    return total, [v for v in a.T.flat if v > 0], np.fromiter((v + 1 for v in b[0]), float)


@native.each()
def test_is_machine_code(function, args):
    assert_agrees(function, *args, summed=True)


def powers(base, n, log):
    value = 1
    for k in range(n):
        log.append(k)
        value *= base
        yield value


@exiting.on(60)
def exit_in_the_generator(n):
    log, total = [], 0
    for k, value in enumerate(powers(3, n, log)):
        total += value % 1000 + k
    return total, log


@exiting.on(30)
def exit_in_the_loop(n):
    log, total = [], 1
    for value in map(abs, powers(2, n, log)):
        total *= value
        log.append(-1)
    return total, log


@exiting.on(np.arange(50))
def exit_in_a_sum(x):
    def step(k):
        x[k] += 1
        return 2**k * 2**k

    return sum(step(k) for k in range(len(x)) if k % 2)


@exiting.on(40)
def exit_before_it_starts(n):
    log = []
    later = powers(2, n, log)
    log.append(n**n)
    return sorted(later), log


@exiting.each()
def test_python_goes_on(function, args):
    assert_agrees(function, *args, native=Native.SOME)


def test_one_that_is_used_twice_is_left_to_python():
    def twice(n):
        numbers = primes(n)
        for p in numbers:
            if p > 10:
                break
        return sum(numbers)

    assert_refused("more than one place", twice, 100)


def test_fromiter_takes_no_rows():
    def logged(x, log):
        def rows():
            for row in x:
                log.append(len(row))
                yield row

        return np.fromiter(rows(), float)

    assert_agrees(lambda x: np.fromiter(x, float), np.ones((3, 2)), strict=False, native=Native.ANY)
    assert_agrees(logged, np.ones((3, 2)), [], strict=False, native=Native.ANY)
