"""Collects small programs, each with its arguments, for one parametrised test."""

import pytest


class Programs(list):
    def on(self, *args):
        def register(function):
            self.append(pytest.param(function, args, id=function.__name__))
            return function

        return register

    def each(self):
        return pytest.mark.parametrize(("function", "args"), self)
