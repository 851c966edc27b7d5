"""Decorated functions on Dask arrays, with Dask's threads for a scheduler."""

import traceback
from collections import Counter

import cluster_programs as programs
import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from cluster_programs import assert_close, partitioned
from dask.callbacks import Callback

import fusile
from fusile.cluster import interpreting
from fusile.cluster.connection import task_threads

random = np.random.default_rng(0)
X, y, v = random.normal(size=(500, 12)), random.normal(size=500), random.normal(size=12)
labels = random.integers(0, 12, 500)
S = scipy.sparse.csr_array(X * (X > 1) * (np.arange(500) != 100)[:, None])  # one partition has no entries


class Tasks(Callback):
    """Counts those that run, by the first word of their names."""

    def __init__(self):
        self.counts = Counter()

    def _pretask(self, key, *_):
        self.counts[str(key[0]).partition("-")[0]] += 1


def check(function, *args, strict=True):
    jitted = fusile.jit(function, strict=strict)
    assert_close(jitted(*map(partitioned, args)), function(*args))
    return jitted.explain(*map(partitioned, args))


@pytest.mark.parametrize(
    ("function", "args", "pipelines"),
    [
        (programs.standardise, (X,), 3),
        (programs.hessian_vector, (X, y, v), 1),
        (programs.kmeans_step, (X, X[:4]), 1),
        (programs.logistic_gradient, (X, y, v), 1),
    ],
)
def test_a_call_is_lazy_and_has_one_task_for_each_pipeline_and_partition(function, args, pipelines):
    with Tasks() as tasks:
        result = fusile.jit(function, strict=True)(*map(partitioned, args))
    assert not tasks.counts
    assert sum(key[0].startswith("pipeline") for key in result.dask) == 4 * pipelines
    assert_close(result, function(*args))


def test_partials_are_combined_in_a_tree():
    result = fusile.jit(programs.hessian_vector)(da.from_array(X, (10, -1)), y, v)
    layers = result.dask.layers
    assert sorted(len(layers[name]) for name in layers if name.startswith("combine")) == [1, 4]
    assert_close(result, programs.hessian_vector(X, y, v))


@pytest.mark.parametrize(
    "args",
    [
        (da.from_array(X, (64, 5)), da.from_array(y, 77), da.from_array(v, 5)),
        (da.from_array(X.T.copy(), (-1, 130)).T, y, v),
        (X, da.from_array(y, 77), v),
    ],
)
def test_any_chunks_will_do(args):
    assert_close(fusile.jit(programs.hessian_vector)(*args), programs.hessian_vector(X, y, v))


def test_unknown_chunk_sizes():
    chosen = partitioned(X)[partitioned(y) > 0]
    assert_close(fusile.jit(programs.standardise, strict=True)(chosen), programs.standardise(X[y > 0]))
    assert np.isnan(chosen.shape[0])


def test_no_rows():
    def totals(X):
        return X.sum(axis=0), X * 2, X.T @ X

    assert_close(fusile.jit(totals)(partitioned(X)[partitioned(y) > 9]), totals(X[:0]))


@pytest.mark.parametrize("matrix", [X, S])
@pytest.mark.parametrize("function", [programs.conjugate_gradients, programs.logistic_regression])
def test_iterations_compute_their_partitions_once(function, matrix):
    made = []
    source = partitioned(matrix).map_blocks(lambda block: made.append(1) or block, meta=matrix[:0, :0])
    assert_close(fusile.jit(function, strict=True)(source, partitioned(y)), function(matrix, y))
    assert len(made) <= (5 if matrix is X else 10)  # a sparse array is surveyed first


def test_what_a_loop_carries_stays_split():
    def factorise(X):
        V = np.abs(X)
        W, H = V[:, :3] + 1, V[:3] + 1
        for _ in range(30):
            H = H * (W.T @ V) / (W.T @ W @ H)
            W = W * (V @ H.T) / (W @ (H @ H.T))
        return W, H

    with Tasks() as tasks:
        assert "gathered" not in check(factorise, X)
    assert tasks.counts["pipeline"] <= 4 * 2 * 31


def test_reductions_and_scalars():
    def summary(X):
        return X.max(), X / np.abs(X).sum(), X[:, 0].argmax(), (X > 4).any(), float(X.mean()), X.T @ X

    assert "gathered" not in check(summary, X)


def test_rows_that_move_go_to_dask():
    def moved(X, y):
        joined = np.vstack([np.hstack([X, np.ones((len(X), 1))]), np.zeros(13)])
        return X[1:] - X[:-1], y[::-1] + y, X[7], X[3, 4], X.T, X.ravel() * 2, X @ X.T, joined, X[y > 0]

    assert "dask.array takes a slice" in check(moved, X, y)


def test_scans_and_sorts():
    def ordered(X, y):
        ranks = np.median(X, axis=1), np.quantile(X, [0.2, 0.7], axis=0), np.lexsort((y, y > 0))
        return X.cumsum(axis=0) + X, np.sort(X, axis=1), np.argsort(y), np.maximum.accumulate(y), ranks

    explained = check(ordered, X, y)
    assert "dask.array runs numpy.cumsum" in explained
    assert "one task runs the loop" in explained


def test_indexing_by_labels_stays_within_partitions():
    def by_label(X, labels, v):
        sums, hot = np.zeros((12, 12)), np.zeros(X.shape)
        np.add.at(sums, labels, X)
        hot[np.arange(len(X)), labels] = 1
        return sums, hot, v[labels], X[np.arange(len(X)), labels], np.bincount(labels, X[:, 0], 12)

    assert "gathered" not in check(by_label, X, labels, v)


def test_a_chain_of_products_is_not_ordered_again_for_one_partition():
    def chained(A, B):
        return np.linalg.multi_dot([A, B, B.T, A])

    A, B = X[:10, :10], X[:30, :10].T
    assert_close(fusile.jit(chained)(*(da.from_array(each, (4, -1)) for each in (A, B))), chained(A, B))


def test_a_view_as_wider_elements_may_start_at_any_byte():
    def positions(A):
        return np.flatnonzero(A[1] > 0), np.nonzero(A > 0)

    A = X.ravel()[:189].reshape(3, 3, 21)
    assert_close(fusile.jit(positions)(da.from_array(A, (1, -1, -1))), positions(A))


def test_indexing_other_rows():
    def picked(X, labels):
        return X[np.array([5, 400, 5])], X[(np.arange(len(X)) + labels) % len(X)]

    check(picked, X, labels)


def test_a_loop_over_rows_follows_the_partitions():
    def smoothed(X, limit):
        level, levels = 0.0, np.zeros(len(X))
        for i in range(len(X)):
            level = 0.5 * level + X[i].sum()
            levels[i] = level
            if level > limit:
                return levels, i
        return levels, -1

    for limit in (9.0, 99.0):
        assert "each partition runs its own trips" in check(smoothed, X, limit)


def test_a_loop_keeps_its_pipelines_however_often_it_runs(monkeypatch):
    monkeypatch.setattr(interpreting, "_WORTH_COMPILING", 10)
    jitted = fusile.jit(programs.logistic_regression)
    for _ in range(2):
        with Tasks() as tasks:
            jitted(partitioned(X), partitioned(y)).compute()
        assert tasks.counts["pipeline"] == 4 * 12


def test_stencils_and_nested_scalar_loops():
    def relaxed(X):
        A = X.copy()
        for _ in range(40):
            A[1:-1] = (A[:-2] + A[2:]) / 2
        for i in range(5):
            for j in range(i):
                A[i, j] += A[j, i]
        return A

    check(relaxed, X)


def test_python_between_pipelines_sees_dask_arrays():
    seen = []

    def centred(X):
        mean = X.mean(axis=0)
        Z = X - mean
        seen.append((mean, Z))
        return (Z * Z).sum(axis=0), mean

    assert "does not compile whole" in check(centred, X, strict=False)
    assert [*map(type, seen[0])] == [np.ndarray, da.Array]


def test_writes_reach_the_arguments_and_not_their_chunks():
    def update(X, out, total):
        X[:, 0] = 0
        X[3] *= 2
        out[1:] = X.sum(axis=1)[:-1]
        total += X.sum(axis=0)
        return X

    source, want = X.copy(), (X.copy(), y.copy(), v.copy())
    got = partitioned(source), partitioned(y), v.copy()
    assert fusile.jit(update, strict=True)(*got) is got[0]
    update(*want)
    assert_close(got[:2], want[:2])
    np.testing.assert_allclose(got[2], want[2])
    np.testing.assert_array_equal(source, X)


def test_a_result_does_not_see_later_writes_to_numpy_arguments():
    weights, vector = y.copy(), v.copy()
    result = fusile.jit(programs.hessian_vector)(partitioned(X), weights, vector)
    weights[:] = vector[:] = 0
    assert_close(result, programs.hessian_vector(X, y, v))


def test_csr_partitions():
    def products(S, X, y):
        return (
            S @ X[:12],
            S.T @ y,
            S.sum(axis=0),
            S.sum(axis=1),
            S.nnz,
            S * 2,
            S.T * 3,
            S.multiply(y[:, None]),
        )

    check(products, S, X, y)
    assert "gathered" not in check(programs.hessian_vector, S, y, v)


def test_a_faulty_csr_partition_is_refused():
    def spoil(block):
        block = block.copy()
        block.indices[:] = 12
        return block

    with pytest.raises(ValueError, match="must be < 12"):
        fusile.jit(programs.hessian_vector)(partitioned(S).map_blocks(spoil, meta=S[:0, :0]), y, v)


def lines_in(error):
    return [frame.line for frame in traceback.extract_tb(error.__traceback__)]


def test_checks_raise_at_the_users_line():
    def looked_up(v, labels):
        return v[labels + 1]

    def counted(v, labels):
        total = 0.0
        for i in range(len(labels)):
            total += v[labels[i] + 1]
        return total

    for function, line in (looked_up, "return v[labels + 1]"), (counted, "total += v[labels[i] + 1]"):
        with pytest.raises(IndexError, match="12") as raised:
            fusile.jit(function, strict=True)(v, partitioned(labels))
        assert line in lines_in(raised.value)
    with pytest.raises(ValueError, match=r"12|11"):
        fusile.jit(programs.hessian_vector)(partitioned(X), y, v[:11])


def test_a_loop_that_fails_on_the_workers_has_written_its_earlier_trips():
    def looked_up(out, labels, v):
        for i in range(len(out)):
            out[i] = v[labels[i]]

    def counted(counts, labels, v):
        for i in range(len(labels)):
            counts[labels[i]] += v[0]

    faulty = labels.copy()
    faulty[[200, 400]] = 77, 99
    for function, target in (looked_up, y), (counted, v):
        want, got = target.copy(), partitioned(target.copy())
        with pytest.raises(IndexError, match="77"):
            function(want, faulty, v)
        with pytest.raises(IndexError, match="77"):
            fusile.jit(function, strict=True)(got, partitioned(faulty), v)
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("spoil", "error"), [(lambda block: block[:, :3], ValueError), (lambda block: block * 1j, TypeError)]
)
def test_a_chunk_that_is_not_as_announced_never_reaches_machine_code(spoil, error):
    result = fusile.jit(programs.hessian_vector)(partitioned(X).map_blocks(spoil, meta=X[:0, :0]), y, v)
    with pytest.raises(error, match="announces") as raised:
        result.compute()
    line = programs.hessian_vector.__code__.co_firstlineno + 1
    assert raised.value.__notes__ == [f"in a task for {programs.__file__}, line {line}"]


def test_explain_runs_no_task_and_counts_bytes():
    with Tasks() as tasks:
        text = fusile.jit(programs.conjugate_gradients).explain(partitioned(X), partitioned(y))
        page = text._repr_html_()
    assert not tasks.counts
    assert "split: X 500x12 float64" in page and 'class="graph"' in page
    loop = text[text.index("for _ in range(100)") :]
    assert "4 pipeline tasks and at most" in loop
    assert "split: X 500x12 float64 (46.88 kiB)" in loop
    for word in ("broadcast", "combined"):
        assert "12 float64 (96 B)" in next(line for line in loop.splitlines() if word in line)


def test_a_task_takes_spare_threads_only():
    with dask.config.set(num_workers=8):
        assert [task_threads(partitions) for partitions in (1, 3, 8, 100)] == [8, 2, 1, 1]
