"""Read, join and group a large table in a script, beside DuckDB used directly.

    python benchmarks/tables.py [--rows N] [--repeats N]

Each run is a new process, timed from start to end, with Fusile's code cache warm. Figures are the least
of the repeats, except "loaded", which is one run in a process that has imported everything. The targets
are 1.2 times DuckDB's time and 1.5 times its peak memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUERY = (
    "SELECT c.region, count(*) AS orders, sum(o.quantity) AS items, sum(o.quantity * o.price) AS revenue "
    "FROM {orders} o JOIN {customers} c ON o.customer = c.id GROUP BY c.region"
)
SCRIPT = """
registerView("orders", readFrame("orders.{format}"));
registerView("customers", readFrame("customers.{format}"));
print(sql("{query}"));
"""
DIRECT = """
import duckdb
duckdb.sql("SET enable_progress_bar = false")
for region, orders, items, revenue in duckdb.sql("{query} ORDER BY 1").fetchall():
    print(region, orders, items, f"{{revenue:g}}")
"""
LOADED = """
import time
for _ in range(2):
    start = time.perf_counter()
    exec({code!r})
print(time.perf_counter() - start)
"""
MAKE_FILES = """
import duckdb
tables = {{
    "orders": '''SELECT i AS id, (hash(i) % 100000)::BIGINT AS customer,
        (hash(i, 1) % 9 + 1)::BIGINT AS quantity, hash(i, 2) % 40000 / 4 AS price,
        'note ' || hash(i, 3) % 1000 AS note FROM range({rows}) t(i)''',
    "customers": '''SELECT i AS id, 'name ' || i AS name, 'region_' || hash(i) % 25 AS region
        FROM range(100000) t(i)''',
}}
duckdb.sql("SET enable_progress_bar = false")
for name, query in tables.items():
    for format in ("csv", "parquet"):
        duckdb.sql(f"COPY ({{query}}) TO '{{name}}.{{format}}'")
"""


def measure(arguments, folder):
    """The output, and the seconds, CPU seconds and MiB of a Python process."""
    # An installed package has its bytecode on disk, even where a checkout is not allowed to.
    environment = {"PYTHONPYCACHEPREFIX": f"{folder}/bytecode"} | os.environ
    environment |= {"FUSILE_CACHE_DIR": f"{folder}/code", "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as child:
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return output, (time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(format, folder, repeats):
    query = QUERY.format(orders="orders", customers="customers")
    Path(folder, "report.daph").write_text(SCRIPT.format(format=format, query=query))
    direct = DIRECT.format(query=QUERY.format(orders=f"'orders.{format}'", customers=f"'customers.{format}'"))
    sides = {"DuckDB": ["-c", direct], "Fusile": ["-m", "fusile", "run", "report.daph"]}
    (theirs, _), (ours, first) = (measure(arguments, folder) for arguments in sides.values())
    if ours.partition("\n")[2] != theirs:
        sys.exit(f"the results differ:\n{ours}\n{theirs}")
    runs = [[measure(arguments, folder)[1] for arguments in sides.values()] for _ in range(repeats)]
    best = [[min(figures) for figures in zip(*side)] for side in zip(*runs)]
    for figures, code in zip(best, [direct, "import fusile; fusile.run('report.daph', outputs=[])"]):
        figures.append(float(measure(["-c", LOADED.format(code=code)], folder)[0].split()[-1]))
    ratios = [ours / theirs for theirs, ours in zip(*best)]
    print(
        f"{format:18}"
        + "".join(f"{title:>12}" for title in ("seconds", "CPU seconds", "peak MiB", "loaded, s"))
    )
    for name, figures in zip([*sides, "ratio", "Fusile, first run"], [*best, ratios, first]):
        print(f"{name:18}" + "".join(f"{figure:12.2f}" for figure in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(["-c", MAKE_FILES.format(rows=arguments.rows)], folder)
        for format in ("csv", "parquet"):
            compare(format, folder, arguments.repeats)


if __name__ == "__main__":
    main()
