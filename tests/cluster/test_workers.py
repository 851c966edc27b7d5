"""On real worker processes, which listen on loopback only."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import cluster_programs as programs
import dask.array as da
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from cluster_programs import assert_close, partitioned

import fusile
from fusile.cluster import connection
from fusile.errors import ClusterError
from fusile.scripts import command

MIB = 2**20
random = np.random.default_rng(0)
X, y, v = random.normal(size=(500, 12)), random.normal(size=500), random.normal(size=12)


def listening(process):
    found = (each for member in (process, *process.children(True)) for each in member.net_connections())
    return {each.laddr.ip for each in found if each.status == psutil.CONN_LISTEN}


class TestSharedCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with connection.local_cluster(workers=2, threads=2) as client:
            yield client

    def test_it_listens_on_loopback_only(self, client):
        assert listening(psutil.Process()) == {"127.0.0.1"}

    def test_algorithms_give_one_machines_results(self, client):
        for function, *args in [
            (programs.conjugate_gradients, X, y),
            (programs.conjugate_gradients, scipy.sparse.csr_array(X * (X > 1)), y),
            (programs.kmeans, X, X[:4]),
            (programs.logistic_regression, X, y),
            (programs.least_squares, X, y),
        ]:
            assert_close(fusile.jit(function, strict=True)(*map(partitioned, args)), function(*args))

    def test_a_worker_compiles_a_pipeline_once_whatever_the_partitions(self, client):
        def loaded():
            return sorted(getattr(sys.modules.get("fusile.cluster.tasks"), "_parts", ()))

        jitted, before = fusile.jit(programs.hessian_vector), client.run(loaded)
        for rows, counts in (500, (100, 0, 1, 249, 150)), (6, (1, 2, 3)), (400, (20,) * 20):
            args = X[:rows], y[:rows], v
            assert_close(
                jitted(*(partitioned(each, counts) for each in args)), programs.hessian_vector(*args)
            )
        fresh = [set(parts) - set(before[worker]) for worker, parts in client.run(loaded).items()]
        assert [threads for _, threads in set.union(*fresh)] == [1]

    def test_trips_move_only_small_vectors(self, client):
        def sent():
            return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

        large = da.random.default_rng(0).normal(size=(80_000, 12), chunks=(10_000, -1)).persist()
        target = large.sum(axis=1).persist()
        target.sum().compute()
        before = sent()
        np.testing.assert_allclose(fusile.jit(programs.conjugate_gradients)(large, target), 1, rtol=1e-4)
        assert (
            sent() - before < 1.2 * large.nbytes
        )  # in all trips; Dask may copy a partition to an idle worker, once

    def test_a_script_joins_by_address(self, client, tmp_path, monkeypatch, capsys):
        monkeypatch.chdir(tmp_path)
        np.savetxt("X.csv", cells := np.tile(X, (4, 1)), delimiter=",")
        Path("script.daph").write_text('X = readMatrix("X.csv");\nwrite(X - mean(X, 1), "Z.npy");')
        assert (
            command.main(["--scheduler", client.scheduler.address, "--explain", "cluster", "script.daph"])
            == 0
        )
        assert "on 2 workers" in capsys.readouterr().err
        np.testing.assert_allclose(np.load("Z.npy"), cells - cells.mean(axis=0), atol=1e-12)

    @pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
    def test_workers_filter_a_frame(self, client, tmp_path, monkeypatch, capsys, name):
        monkeypatch.chdir(tmp_path)
        table = pa.table({"n": np.arange(200_000), "s": ["north", "south, east"] * 100_000})
        (pq.write_table if name == "t.parquet" else pyarrow.csv.write_csv)(table, name)
        Path("script.daph").write_text(
            f"""F = readFrame("{name}"); registerView("g", F[[as.matrix(F[, "n"]) >= 1000, ]]);
            write(sql("SELECT n, s FROM g WHERE n < 199000"), "g.parquet");"""
        )
        options = ["--scheduler", client.scheduler.address, "--explain", "cluster"]
        assert command.main([*options, "script.daph"]) == 0
        explained = capsys.readouterr().err
        assert "the workers run the query" in explained and "the client needs" not in explained
        assert pq.read_table("g.parquet").to_pydict() == table[1000:-1000].to_pydict()

    def test_a_workers_error_names_the_file_and_the_line(self, client, tmp_path, monkeypatch, capsys):
        monkeypatch.chdir(tmp_path)
        pq.write_table(pa.table({"x": np.tile(y, 8)}), "X.parquet", write_page_checksum=True)
        with open("X.parquet", "r+b") as file:
            file.seek(1000)
            file.write(b"damage")
        Path("script.daph").write_text('X = readMatrix("X.parquet");\nprint(sum(X));')
        assert command.main(["--scheduler", client.scheduler.address, "script.daph"]) == 3
        assert re.match(r"\[error\]: script.daph:2:\d+: X.parquet: .* damaged", capsys.readouterr().err)

    @pytest.mark.parametrize(("version", "words"), [("0.0.0", "has Fusile 0.0.0"), (None, "has no Fusile")])
    def test_a_worker_without_this_version_is_named(self, client, version, words):
        def pretend():
            import types

            import fusile.version

            stand_in = version and types.SimpleNamespace(__version__=version)
            sys.real_version, sys.modules["fusile.version"], fusile.version = (
                fusile.version,
                stand_in,
                stand_in,
            )

        def restore():
            sys.modules["fusile.version"] = sys.modules["fusile"].version = sys.real_version

        worker = next(iter(client.nthreads()))
        connection._checked.clear()
        client.run(pretend, workers=[worker])
        try:
            with pytest.raises(ClusterError, match=f"the worker at {worker} {words}"):
                fusile.jit(programs.standardise)(partitioned(X))
        finally:
            client.run(restore, workers=[worker])

    def test_a_worker_killed_in_mid_run_changes_nothing(self, client, monkeypatch):
        rounds, submit = [], connection.Cluster.run

        def run(self, *args, **kwargs):
            rounds.append(None)
            if len(rounds) == 3:
                holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
                assert held[holder]
                os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
            return submit(self, *args, **kwargs)

        monkeypatch.setattr(connection.Cluster, "run", run)
        result = fusile.jit(programs.conjugate_gradients)(partitioned(X), partitioned(y))
        assert len(rounds) > 4
        assert_close(result, programs.conjugate_gradients(X, y))


@pytest.mark.parametrize("is_silent", [False, True])
def test_an_unreachable_scheduler(is_silent, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(connection, "PATIENCE", 0.5)
    (script := tmp_path / "script.daph").write_text("print(1);")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        assert command.main(["--scheduler", address, str(script)]) == 3
    assert capsys.readouterr().err.startswith(f"[error]: cannot reach a Dask scheduler at {address}")


def test_data_four_times_the_memory_streams_and_ctrl_c_ends_the_cluster(tmp_path):
    limit, columns, block = 320 * MIB, 32, random.normal(size=(4096, 32))
    rows = 4 * limit // (8 * columns)
    for name, cells in ("X.npy", block), ("y.npy", block.sum(axis=1, keepdims=True)):
        # The rows between the first and the last are a hole in the file, which reads as zeros.
        mapped = np.lib.format.open_memmap(tmp_path / name, "w+", float, (rows, cells.shape[1]))
        mapped[:2048], mapped[-2048:] = cells[:2048], cells[2048:]
        del mapped
    (tmp_path / "script.daph").write_text("""
        print("started", true, true);
        X = readMatrix("X.npy");
        y = readMatrix("y.npy");
        print(sum(solve(t(X) @ X, t(X) @ y)), true, true);
        while (sum(y) != 0.5) {}
    """)
    options = "--distributed", "--workers=1", "--num-threads=1", f"--worker-memory={limit}"
    arguments = [sys.executable, "-m", "fusile", "run", *options, "script.daph"]
    with psutil.Popen(
        arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        try:
            assert run.stderr.readline() == "started\n"
            before, members = run.memory_info().rss, run.children(True)
            assert run.stderr.readline() == f"{columns}\n"
            assert run.memory_info().rss - before < 80 * MIB
            assert run.children(True) == members  # none was restarted for lack of memory
            assert listening(run) == {"127.0.0.1"}
            os.killpg(run.pid, signal.SIGINT)  # as a terminal does
            assert run.stderr.read() == "fusile: interrupted\n"
            assert run.wait() == 130
        finally:
            run.kill() if run.poll() is None else None
    deadline = time.monotonic() + 10
    while (
        alive := [each for each in members if each.is_running() and each.status() != "zombie"]
    ) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive
