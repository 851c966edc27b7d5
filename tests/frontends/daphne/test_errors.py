"""Where errors point, and what has happened by then."""

import pytest
from daphne import MODES, error_of

import fusile


@pytest.mark.parametrize(
    ("line", "caret", "status"),
    [
        ("y = x + lenght;", "        ^", 1),
        ("y = (x + 1;", "          ^", 1),
        ("y = x § 1;", "      ^", 1),
        ('y = 1 + x * "a";', "          ^", 2),
        ("y = 1 + sum(2);", "        ^", 2),
        ("y = x + x @ x;", "          ^", 3),
        ("y = 2 * sqrt(x - 2) + 1;", "        ^", 3),
        ("y = t(x)[0, sum(x)];", "        ^", 3),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_the_caret_is_under_the_cause(line, caret, status, mode):
    error = error_of(f"x = seq(1, 2);\n{line}\nprint(y);", mode)
    assert error.status == status
    assert str(error).startswith(f"<source>:2:{len(caret)}: ")
    assert str(error).split("\n")[1:] == [f"    {line}", f"    {caret}"]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("weights = 1; print(wieghts);", "weights"),
        ("print(nRow([1]));", "nrow"),
        ("print(True);", "true"),
        ("smu([1]);", "sum"),
        ("colSums([1]);", "sum(X, 1)"),
        ("max([1]);", "aggMax"),
        ("inv([1]);", "solve(A, B)"),
    ],
)
def test_the_nearest_name_is_offered(source, name):
    assert error_of(source).message.endswith(f"did you mean `{name}`?")


@pytest.mark.parametrize("source", ["foo(1);", "plot([1]);", "det([1]);", "weights = 1; print(height_cm);"])
def test_nothing_is_offered_if_nothing_is_near(source):
    assert "did you mean" not in error_of(source).message


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("failing", "words"),
    [
        ("unused = ln(x - i);", "`ln` is negative"),
        ("unused = sum(x / (x - i + 1));", "division by zero"),
        ('if (i == 2) stop("at " + i);', "system stopped: at 2"),
        ("if (i == 2) x = x + [1, 2, 3];", "2x1 and 3x1"),
    ],
)
def test_output_stops_exactly_at_a_run_time_error(failing, words, mode, capsys, monkeypatch):
    monkeypatch.setenv("FUSILE_SCRIPT_MODE", mode)
    with pytest.raises(fusile.ScriptError, match=words) as caught:
        fusile.run(source=f"x = seq(1, 2); for (i in 1:3) {{ print(i); {failing} print(-i); }}")
    assert (caught.value.status, capsys.readouterr().out) == (3, "1\n-1\n2\n")


def test_nothing_runs_before_a_static_error(capsys):
    with pytest.raises(fusile.ScriptError):
        fusile.run(source='print(1); x = "a" * 2;')
    assert capsys.readouterr().out == ""
