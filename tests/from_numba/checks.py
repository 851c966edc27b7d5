from agreement import programs, python_runs


def natively(function, *args, **kwargs):
    """The result of a call in which Python runs no part of the function."""
    with python_runs(function.py_func) as runs:
        result = function(*args, **kwargs)
    assert programs(function) and not runs, "Python ran some of it"
    return result
