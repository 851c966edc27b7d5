"""`import`."""

from pathlib import Path

import pytest

import fusile

FILES = {
    "lib.daph": """
        import "deep/inner.daph";
        x = inner.y + 1; { hidden = 1; } print("lib");
        def f(a) { return inner.g(a) * 2; }
    """,
    "deep/inner.daph": "y = 10; x = 5; def g(a) { return a + 1; }",
    "deep/lib.daph": "z = 3;",
    "shared/one.daph": "v = 1;",
    "shared/two.daph": "v = $n;",
    "other/one.daph": "v = 100;",
    "ping.daph": 'import "pong.daph";',
    "pong.daph": '\nimport "ping.daph";',
    "broken.daph": "\nx = [1, 2][5, ];",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)

    def output(source, **paths):
        Path("main.daph").write_text(source)
        fusile.run("main.daph", args={"n": 2}, config={"daphnedsl_import_paths": paths})
        return capsys.readouterr().out.split()

    return output


def test_a_file_runs_where_it_is_imported(run):
    source = 'x = 0; print(x); import "lib.daph"; print(lib.x); print(lib.f(x)); print(x);'
    assert run(source) == ["0", "lib", "11", "2", "0"]


def test_prefixes(run):
    source = (
        'import "lib.daph"; import "deep/lib.daph"; import "deep/inner.daph" as "i"; print(deep.lib.z + i.y);'
    )
    assert run(source) == ["lib", "13"]


def test_configured_folders(run):
    assert run('import "one.daph"; print(one.v);', default_dirs=["shared"]) == ["1"]
    assert run('import "all"; print(all.one.v + all.two.v);', all=["shared", "other"]) == ["3"]
    with pytest.raises(fusile.ScriptError, match="ambiguous"):
        run('import "one.daph";', default_dirs=["shared", "other"])


def test_an_edit_of_an_imported_file_is_seen(run):
    source = 'import "deep/lib.daph"; print(lib.z);'
    assert run(source) == ["3"]
    Path("deep/lib.daph").write_text("z = 4;")
    assert run(source) == ["4"]


@pytest.mark.parametrize(
    ("source", "place", "words"),
    [
        ('import "lbi.daph";', "main.daph:1", "did you mean `lib.daph`"),
        ('import "deep";', "main.daph:1", "there is no file"),
        ('import "main.daph";', "main.daph:1", "imports itself"),
        ('import "ping.daph";', "pong.daph:2", "imports itself"),
        ('import "lib.daph"; import "deep/../lib.daph" as "again";', "main.daph:1", "imported twice"),
        ('import "lib.daph"; import "deep/lib.daph" as "lib";', "main.daph:1", "in use already"),
        ('import "lib.daph"; print(lib.inner.y);', "main.daph:1", "no variable"),
        ('import "lib.daph"; print(inner.g(1));', "main.daph:1", "no function"),
        ('import "lib.daph"; print(lib.hidden);', "main.daph:1", "no variable"),
        ('import "lib.daph"; lib.x = 1;', "main.daph:1", "cannot be assigned"),
        ('{ import "lib.daph"; }', "main.daph:1", "top level"),
        ('import "broken.daph";', "broken.daph:2", "x = [1, 2][5, ];"),
    ],
)
def test_errors(run, source, place, words):
    with pytest.raises(fusile.ScriptError) as caught:
        run(source)
    assert str(caught.value).startswith(place)
    assert words in str(caught.value)
