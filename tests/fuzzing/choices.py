"""Every decision of the generator is one small Hypothesis draw, and shrinks towards the first option."""

import functools
import random
import re

from hypothesis import strategies as st

_ALTERNATIVES = re.compile(r"«([^«»]*)»")


@functools.cache
def _index(count):
    return st.sampled_from(range(count))


class Choices:
    def __init__(self, draw):
        self._draw = draw

    def below(self, count):
        return self._draw(_index(count)) if count > 1 else 0

    def pick(self, options):
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def spelled(self, template):
        """The text with one alternative of each «a¦b»."""
        while found := _ALTERNATIVES.search(template):
            template = template[: found.start()] + self.pick(found[1].split("¦")) + template[found.end() :]
        return template


class SeededChoices(Choices):
    """For programs that shrink by their own means, and so need not pay for Hypothesis."""

    def __init__(self, seed):
        self.below = random.Random(seed).randrange
