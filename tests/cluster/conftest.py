import contextlib
from pathlib import Path

import pytest

from fusile.cluster import connection
from fusile.scripts import command


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """`fusile run`, with Dask's threads in place of worker processes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connection, "local_cluster", lambda *_: contextlib.nullcontext())

    def run(source, *options, status=0):
        Path("script.daph").write_text(source)
        assert command.main([*options, "script.daph"]) == status
        return capsys.readouterr()

    return run
