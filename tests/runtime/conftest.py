import pytest


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:This process .* is multi-threaded:DeprecationWarning")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _keep_out_of_the_users_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(shared_cache))
    monkeypatch.delenv("FUSILE_NUM_THREADS", raising=False)
