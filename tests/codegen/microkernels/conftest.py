import pytest


@pytest.fixture(autouse=True)
def _keep_out_of_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(tmp_path / "cache"))
