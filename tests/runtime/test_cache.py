import errno
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runtime.programs import run_python

import fusile
from fusile.runtime import cache

KEY = "0123456789abcdef" * 2
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, _keep_out_of_the_users_cache):
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_memo", {})
    return tmp_path / "cache"


def test_keys_depend_on_the_parts_and_the_cpu(monkeypatch):
    keys = [cache.key("ab", "c"), cache.key("a", "bc"), cache.key("abc"), cache.key("\udc80")]
    for cpu in ("sse2", "neon"):
        monkeypatch.setenv("FUSILE_CPU", cpu)
        keys.append(cache.key("other"))
    assert len(set(keys)) == len(keys)
    assert cache.key("a", b"b") == cache.key("a", b"b")


def test_editing_any_source_changes_every_key(tmp_path):
    shutil.copytree(Path(fusile.__file__).parent, tmp_path / "fusile")
    script = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        from fusile.runtime import cache
        print(cache.key("same"))
    """
    before = run_python(script)
    assert run_python(script) == before
    with open(tmp_path / "fusile" / "passes" / "__init__.py", "a") as source:
        source.write("\n")
    assert run_python(script) != before


def test_remember_tries_memory_then_disk_then_building(folder, monkeypatch):
    monkeypatch.setattr(cache, "MEMO_ENTRIES", 1)
    assert cache.remember(KEY, lambda: b"") == b""
    cache.write(KEY, b"disk")
    assert cache.remember(KEY, pytest.fail) == b""
    cache.remember(cache.key("other"), lambda: b"other")
    assert cache.remember(KEY, pytest.fail) == b"disk"


def test_any_damage_is_a_miss(folder):
    cache.write(KEY, b"machine code")
    (path,) = folder.iterdir()
    good = path.read_bytes()
    flips = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for damaged in [*flips, *(good[:i] for i in range(len(good))), good + b"\0"]:
        path.write_bytes(damaged)
        assert cache.read(KEY) is None
    path.write_bytes(good)
    assert cache.read(KEY) == b"machine code"
    path.rename(folder / f"{KEY[::-1]}.fusile")
    assert cache.read(KEY[::-1]) is None


def test_variants_keep_their_order_and_survive_each_others_damage(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_VARIANTS", 3)
    assert cache.read_all(KEY) == []
    for value in (b"z", b"c", b"a", b"c", b"b"):
        cache.append(KEY, value)
    assert cache.read_all(KEY) == [b"c", b"a", b"b"]
    min(folder.glob("*/*")).write_bytes(b"damaged")
    assert cache.read_all(KEY) == [b"a", b"b"]
    cache.append(KEY, b"c")
    assert cache.read_all(KEY) == [b"c", b"a", b"b"]


def test_many_processes_append_and_write_at_once(tmp_path):
    script = f"""
        import os, pathlib, time
        from fusile.runtime import cache
        number, meeting = int(os.environ["NUMBER"]), pathlib.Path({str(tmp_path)!r})
        (meeting / f"{{number}}.ready").touch()
        while len(list(meeting.glob("*.ready"))) < 4:
            time.sleep(0.001)
        for turn in range(10):
            cache.append({KEY!r}, bytes([number, turn]))
            cache.write({KEY!r}, bytes([number]) * 100_000)
            found = cache.read({KEY!r})
            # Windows may refuse to open a file while it is being replaced.
            assert os.name == "nt" if found is None else found == found[:1] * 100_000
    """
    with ThreadPoolExecutor(4) as parents:
        list(parents.map(lambda number: run_python(script, NUMBER=number), "0123"))
    assert len(cache.read(KEY)) == 100_000 and cache.info().entries == 41
    assert len(cache.read_all(KEY)) == 40


def test_eviction_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 50_000)
    keys = [cache.key(str(number)) for number in range(12)]
    for age, key in enumerate(keys):
        cache.write(key, bytes(10_000))
        os.utime(folder / f"{key}.fusile", (age, age))
        assert cache.read(keys[0])
    assert [number for number, key in enumerate(keys) if cache.read(key)] == [0, 9, 10, 11]
    assert cache.info() == (str(folder), True, 4, 4 * 10_016, 50_000)


@pytest.mark.skipif(sys.platform == "win32", reason="making a symbolic link takes a privilege")
def test_clear_deletes_only_our_files(folder, tmp_path):
    cache.remember(KEY, lambda: b"value")
    cache.append(KEY, b"variant")
    cache.append(KEY[::-1], b"variant")
    (tmp_path / "elsewhere").mkdir(0o700)
    (folder / f"{'0' * 32}.variants").symlink_to(tmp_path / "elsewhere")
    others = [folder / "notes.fusile", folder / KEY, folder / f"{KEY}.variants" / "notes"]
    others.append(tmp_path / "elsewhere" / f"{KEY}.fusile")
    for path in others:
        path.write_text("keep")
    cache.clear()
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(others)
    assert not (folder / f"{KEY[::-1]}.variants").exists()
    assert cache.remember(KEY, lambda: b"rebuilt") == b"rebuilt"


@posix_only
@pytest.mark.parametrize("flaw", ["group", "world", "owner"])
def test_a_folder_that_others_control_is_ignored(flaw, folder, monkeypatch):
    cache.write(KEY, b"value")
    cache.append(KEY, b"variant")
    contents = sorted(folder.rglob("*"))
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *contents])
    if flaw == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        folder.chmod({"group": 0o770, "world": 0o707}[flaw])
    assert (cache.read(KEY), cache.read_all(KEY), cache.info().usable) == (None, [], False)
    cache.write(KEY[::-1], b"value")
    cache.clear()
    assert sorted(folder.rglob("*")) == contents


def test_an_unusable_folder_costs_only_a_rebuild(folder):
    folder.write_text("a file")
    cache.append(KEY, b"variant")
    assert cache.remember(KEY, lambda: b"built") == b"built"
    assert (cache.read(KEY), cache.read_all(KEY), cache.info().usable) == (None, [], False)


def test_a_full_disk_leaves_the_old_value_and_no_litter(folder, monkeypatch):
    def fail(*paths):
        raise OSError(errno.ENOSPC, "full")

    cache.write(KEY, b"old")
    monkeypatch.setattr(os, "replace", fail)
    cache.write(KEY, b"new")
    assert cache.read(KEY) == b"old"
    assert len(list(folder.iterdir())) == 1
