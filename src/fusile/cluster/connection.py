"""Starts, joins and checks Dask clusters, and submits tasks to whichever scheduler is in use."""

import asyncio
import contextlib
import functools
import logging
import signal
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import resource_tracker
from typing import Any

from fusile.errors import ClusterError, install_command
from fusile.version import __version__

PATIENCE = 5  # seconds, for a scheduler to answer and for its first worker
_WORKER_ITSELF = 200 << 20  # bytes, with the compiler
_KEPT_SHARE = 0.5  # of the rest; at 0.6 Dask starts to spill
_LARGEST_PARTITION = 64 << 20  # bytes
_PARTITIONS_IN_MEMORY = 32  # of each thread; parsing and results take several times a partition's size
_PARTITIONS_PER_THREAD = 2
_LOCAL_SETTINGS = {
    "distributed.scheduler.work-stealing": False,  # a worker that is compiling would lose its partitions
    "distributed.scheduler.http.routes": [],
    "distributed.worker.memory.pause": False,  # one that has nothing to spill would wait for ever
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}

_checked: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def require_dask() -> None:
    try:
        import dask.array  # noqa: F401
        import distributed  # noqa: F401
    except ImportError:
        raise ClusterError(f"a cluster needs Dask; run {install_command('dask')}") from None


def _mismatch(who: str, found: str | None, wanted: str) -> ClusterError:
    has = f"Fusile {found}" if found else "no Fusile"
    return ClusterError(
        f"{who} has {has}, but the client has {wanted}; install that version there, with the extra `dask`"
    )


def require_version(wanted: str) -> None:
    """For a worker that has joined since the cluster was checked."""
    if wanted != __version__:
        raise _mismatch("a worker", __version__, wanted)


def task_threads(partitions: int) -> int:
    """A worker runs one task on each of its threads, so a task takes more only if there are few tasks."""
    import dask
    from dask.system import CPU_COUNT

    threads = dask.config.get("num_workers", None) or CPU_COUNT
    if (distributed := sys.modules.get("distributed")) is not None:
        with contextlib.suppress(ValueError):  # this is no worker's thread
            threads = distributed.get_worker().state.nthreads
    return max(1, int(threads) // partitions)


def _version_probe() -> Callable[[], str | None]:
    def probe() -> str | None:  # nested, so that it travels by value, to a process that may lack Fusile
        try:
            return str(__import__("fusile.version").version.__version__)
        except ImportError:
            return None

    return probe


class Cluster:
    """The scheduler that Dask would use here."""

    def __init__(self) -> None:
        import dask.base
        import dask.threaded

        self._get = dask.base.get_scheduler() or dask.threaded.get
        owner = getattr(self._get, "__self__", None)
        self._client = owner if hasattr(owner, "run_on_scheduler") else None

    @functools.cached_property
    def _workers(self) -> dict[str, Any]:
        if self._client is None:
            return {}
        workers: dict[str, Any] = self._client.sync(self._client.scheduler.identity)["workers"]
        return workers

    @property
    def workers(self) -> int:
        return max(1, len(self._workers))

    @functools.cached_property
    def threads(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers.values()) or task_threads(1)

    @functools.cached_property
    def memory(self) -> int:
        """In bytes. A worker with no limit counts as having this machine's."""
        from distributed.system import MEMORY_LIMIT

        limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in self._workers.values()]
        return int(sum(limits) or MEMORY_LIMIT)

    @property
    def room(self) -> int:
        """The bytes of partitions that may stay on the workers."""
        return int(max(0, self.memory - self.workers * _WORKER_ITSELF) * _KEPT_SHARE)

    @property
    def largest_partition(self) -> int:
        """In bytes."""
        return min(_LARGEST_PARTITION, self.memory // self.threads // _PARTITIONS_IN_MEMORY)

    @property
    def fewest_partitions(self) -> int:
        """How many partitions it takes to keep every thread busy."""
        return _PARTITIONS_PER_THREAD * self.threads

    def check(self) -> None:
        """The scheduler and every worker unpickle Fusile's tasks, so they need this very version."""
        if (client := self._client) is None:
            return
        found = {} if client in _checked else {"the scheduler": client.run_on_scheduler(_version_probe())}
        if fresh := [address for address in self._workers if address not in _checked.get(client, ())]:
            versions = client.run(
                _version_probe(), workers=fresh, on_error="ignore"
            )  # one may just have died
            found |= {f"the worker at {address}": version for address, version in versions.items()}
        for who, version in found.items():
            if version != __version__:
                raise _mismatch(who, version, __version__)
        _checked[client] = set(self._workers)

    def run(
        self, graph: Any, awaited: Sequence[Any], stored: Sequence[Any], *, waits: bool = False
    ) -> tuple[list[Any], dict[Any, Any]]:
        """The results of the `awaited` keys, and what stands for each `stored` one in later graphs."""
        from dask.task_spec import DataNode

        keys = list(dict.fromkeys([*awaited, *stored]))
        if self._client is None:
            results = dict(zip(keys, self._get(graph, keys)))
            return [results[key] for key in awaited], {key: DataNode(key, results[key]) for key in stored}
        futures = dict(zip(keys, self._client.get(graph, keys, sync=False)))
        if waits:
            sys.modules["distributed"].wait([*futures.values()])
        return self._client.gather([futures[key] for key in awaited]), {key: futures[key] for key in stored}


async def _greet(address: str) -> None:
    """A client waits for ever on a port that accepts a connection and says nothing."""
    from distributed import Security
    from distributed.comm import connect

    (await connect(address, PATIENCE, **Security().get_connection_args("client"))).abort()


@contextlib.contextmanager
def joined(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    from distributed import Client

    try:
        asyncio.run(asyncio.wait_for(_greet(address), PATIENCE))
        client = Client(address, timeout=PATIENCE)
    except (OSError, ValueError, TimeoutError) as error:
        cause = error if isinstance(error, ValueError) else f"it did not answer within {PATIENCE} seconds"
        raise ClusterError(f"cannot reach a Dask scheduler at {address}: {cause}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise ClusterError(f"the Dask scheduler at {address} has no workers") from None
        yield client


@contextlib.contextmanager
def local_cluster(
    workers: int | None = None, memory: str | None = None, threads: int | None = None
) -> Iterator[Any]:
    """A client of new worker processes, which listen on loopback only and end with the context."""
    import dask
    from dask.system import CPU_COUNT
    from dask.utils import parse_bytes
    from distributed import Client, LocalCluster
    from distributed.deploy.utils import nprocesses_nthreads

    try:
        limit = parse_bytes(memory) if memory is not None else "auto"
    except ValueError:
        raise ClusterError(f"{memory!r} is not an amount of memory, such as 4GB") from None
    threads = threads or CPU_COUNT
    workers = workers or nprocesses_nthreads(threads)[0]
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="fusile-", ignore_cleanup_errors=True)
        )
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": scratch}))
        with _deaf_to_ctrl_c():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(1, threads // workers),
                memory_limit=limit,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # with None, Dask still serves HTTP, and on every interface
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster))


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Threads and processes that start here never get it, so the client alone decides how they end."""
    if sys.platform == "win32":  # which has no signal masks
        yield
        return
    resource_tracker.ensure_running()  # which would unblock the signal
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
