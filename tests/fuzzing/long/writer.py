"""Writes a module from idioms. Variables, globals and helpers come into being where they are first wanted."""

import ast
import contextlib
import itertools
import random
import re
import textwrap

import numpy as np
from passes import nest_programs

from fuzzing.long import idioms

_CALL = re.compile("GENERATOR|HELPER|RISKY|RECURSION|CLOSURE")
_PLACEHOLDER = re.compile(rf"(\$\$|[$@&!~])([a-z]+)(2?)\b|\b({_CALL.pattern}|NEST|ERRORS)\b")
_BLOCK = re.compile(r"^( *)(BLOCK|LOOP|FEW|RISK)$", re.MULTILINE)
_DEEPEST_BLOCK, _DEEPEST_EXPRESSION, _DEEPEST_LOOP, _DEEPEST_HELPER = 4, 2, 2, 2
_MOST_CALLS = 5  # inlining multiplies them, and the time to compile
_LONGEST_NEST_AXIS = {1: 300, 2: 30, 3: 16}
_ALWAYS = "events = ['start']", "output = io.StringIO()", "SCALE = 0.5", "LIMIT = 4"


def _indented(lines):
    return textwrap.indent("\n".join(lines), " ")


class _Function:
    def __init__(self, name, role, outer=None):
        self.name, self.role, self.outer = name, role, outer  # only a closure has an outer function
        self.parameters, self.start, self.inner = {}, [], []
        self.lasting = {}  # the kinds of the variables that are bound all through it
        self.passing = {}  # and of those that are bound in the block that is being written
        self.fixed = set()  # counters, which nothing else may assign
        self.loops = self.depth = 0

    def text(self, body, globals_):
        tree = ast.parse("def _():\n" + _indented(body))
        names = (each for each in ast.walk(tree) if isinstance(each, ast.Name))
        assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        shared = [f"global {name}" for name in globals_ if name in assigned]
        shared += [
            f"nonlocal {name}" for name in (self.outer.lasting if self.outer else ()) if name in assigned
        ]
        parameters = ", ".join([*["n"] * (self.outer is None), *self.parameters])
        return f"def {self.name}({parameters}):\n{_indented([*shared, *self.start, *self.inner, *body])}"


class Writer:
    def __init__(self, choices, length):
        self._choices, self._left, self._calls = choices, length, 0
        names = sorted({choices.pick(list(idioms.THEMES)) for _ in range(2 + choices.below(4))})
        self._themes = [idioms.PLAIN, *(idioms.THEMES[name] for name in names)]
        self._taken, self._globals, self._given, self._setup = set(), {}, {}, []
        self._definitions, self._helpers, self._callers = [], [], []
        self._function = _Function("program", "main")
        self._nest = self.schedule = None

    def module(self):
        main, body = self._function, []
        while self._left > 1:
            is_loop = self._choices.one_in(3 if any(each.startswith("for") for each in body) else 2)
            body.append(self._filled("for ~small in range(n):\n LOOP") if is_loop else self._statement())
        results = [name for name in main.lasting | main.passing if not self._choices.one_in(4)]
        text = main.text([*body, f"return [{', '.join(results)}]"], self._globals)
        shared = [*(each.split()[0] for each in _ALWAYS), *self._globals]
        setup = [f"global {', '.join(shared)}", "random.seed(n)", "np.random.seed(n)", *_ALWAYS, *self._setup]
        setup.append(f"return [{', '.join(['n', *main.parameters])}]")
        text = "\n".join([*self._definitions, text, f"def arguments(n):\n{_indented(setup)}"])
        for name, definition in reversed(idioms.DEFINITIONS.items()):
            if re.search(rf"\b{name}\b", text):
                text = f"{self._choices.spelled(definition)}\n{text}"
        return idioms.IMPORTS + text

    # Variables

    def _name(self, stems):
        names = (f"{stem}{suffix or ''}" for suffix in itertools.count() for stem in stems.split())
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name

    def _visible(self, kind):
        function = self._function
        known = self._globals | (function.outer.lasting if function.outer else {}) | function.lasting
        return [name for name, each in (known | function.passing).items() if each == kind]

    def _variable(self, kind, is_assigned=False, other=None):
        known = [name for name in self._visible(kind) if not (is_assigned and name in self._function.fixed)]
        known = [name for name in known if name != other]
        if known and not self._choices.one_in(2 + 6 * len(known) ** 2):
            return self._choices.pick([*known, known[-1]])
        function, name = self._function.outer or self._function, self._name(idioms.NAMES[kind])
        place = self._choices.pick(["argument"] * 3 + ["global"] + ["local"] * 3 * (kind in idioms.LOCALS))
        if place == "local":
            function.start.append(
                f"{name} = {self._choices.spelled(self._choices.pick(idioms.LOCALS[kind]))}"
            )
            self._left -= 1
        elif place == "global" or function.role == "main":
            self._give(name, kind)
        if place == "argument":
            function.parameters[name] = kind
        (self._globals if place == "global" else function.lasting)[name] = kind
        return name

    def _give(self, name, kind, depth=0):
        """Adds a line to `arguments`."""

        def existing(found):
            known = [each for each in self._given if self._given[each] == found[2]]
            if known:
                return self._choices.pick(known)
            self._give(other := self._name(idioms.NAMES[found[2]]), found[2], depth + 1)
            return other

        starts = [each for each in idioms.STARTS[kind] if "@" not in each or not depth]
        value = _PLACEHOLDER.sub(existing, self._choices.spelled(self._choices.pick(starts)))
        self._setup.append(f"{name} = {value}")
        self._given[name] = kind

    @contextlib.contextmanager
    def _seeing(self, names):
        """What is bound meanwhile is forgotten afterwards, since it may not be reached."""
        function = self._function
        before, function.passing = function.passing, function.passing | names
        yield
        function.passing = before

    # Idioms

    def _filled(self, template, depth=0):
        template, function, chosen = self._choices.spelled(template), self._function, {}
        for mark, kind, second, _ in _PLACEHOLDER.findall(template):
            if mark == "~" and (mark, kind, second) not in chosen:
                chosen[mark, kind, second] = self._name(idioms.NAMES[kind])
        bound = {name: kind for (_, kind, _), name in chosen.items()}
        function.fixed |= {name for name in bound if bound[name] in ("small", "link")}
        assigned = {}

        def replacement(found):
            mark, kind, second, word = found.groups()
            if word:
                return idioms.ERRORS if word == "ERRORS" else getattr(self, f"_{word.lower()}_call")()
            if mark in "$$":
                with self._seeing(bound if mark == "$$" else {}):
                    return self._expression(kind, depth + 1)
            if (key := (mark, kind, second)) not in chosen:
                if mark == "!" and self._choices.one_in(2):
                    assigned[chosen.setdefault(key, self._name(idioms.NAMES[kind]))] = kind
                else:
                    chosen[key] = self._variable(kind, mark != "@", chosen.get((mark, kind, "")))
            return chosen[key]

        def block(found):
            with self._seeing(bound):
                return textwrap.indent("\n".join(self._block(found[2])), found[1])

        text = _PLACEHOLDER.sub(replacement, template)
        if not depth:
            self._left -= sum(not _BLOCK.match(line) and line != "else:" for line in template.splitlines())
        text = _BLOCK.sub(block, text)
        function.passing = function.passing | assigned
        return text

    def _expression(self, kind, depth):
        if depth > _DEEPEST_EXPRESSION or (depth > 1 and self._choices.one_in(2)):
            return self._filled("@small % 2 == 0" if kind == "bool" else f"@{kind}", depth)
        themes = [each for each in self._themes if kind in each.expressions]
        theme = themes[0] if self._choices.one_in(2) else self._choices.pick(themes)
        options = list(filter(self._may_call, theme.expressions[kind]))
        return self._filled(self._choices.pick(options or idioms.PLAIN.expressions[kind]), depth)

    def _may_call(self, template):
        has_room = self._left > 2 and self._calls < _MOST_CALLS and len(self._callers) < _DEEPEST_HELPER
        return has_room or not _CALL.search(template)

    def _statement(self, is_simple=False):
        function = self._function
        is_simple |= function.depth >= _DEEPEST_BLOCK or self._left < 3
        loops = sum(each.loops for each in [function, *self._callers])

        def fits(template):
            if "NEST" in template:
                return function.role == "main" and self._nest is None and loops < _DEEPEST_LOOP
            is_too_deep = (is_simple and "\n" in template) or ("LOOP" in template and loops >= _DEEPEST_LOOP)
            return self._may_call(template) and not is_too_deep

        options = list(filter(fits, self._choices.pick(self._themes).statements))
        return self._filled(self._choices.pick(options)) if options else self._statement(is_simple)

    def _block(self, word):
        function, choices = self._function, self._choices
        if word == "RISK":
            return [self._filled(choices.pick(idioms.RISKS))]
        function.depth, function.loops = function.depth + 1, function.loops + (word == "LOOP")
        most = {"FEW": 2, "BLOCK": 3, "LOOP": 8 if function.depth == 1 else 4}[word]
        lines = [self._statement(word == "FEW")]
        lines += [self._statement(word == "FEW") for _ in range(choices.below(most)) if self._left > 0]
        ways = ["continue", "continue", "break"] * bool(function.loops)
        ways += {"main": ["return [@int, @float]"] * choices.one_in(3), "generator": ["yield $int"] * 4}.get(
            function.role, ["return $int"]
        )
        if word != "FEW" and ways and choices.one_in(4):
            lines.append(self._filled(f"if $bool:\n {choices.pick(ways)}"))
            lines += [self._statement(True) for _ in range(choices.below(2))]
        function.depth, function.loops = function.depth - 1, function.loops - (word == "LOOP")
        return lines

    # Helpers

    def _call(self, role, stems, template):
        caller = self._function
        known = [each for each in self._helpers if each.role == role and each.outer in (None, caller)]
        self._calls += 1
        if known and self._choices.one_in(2):
            function = self._choices.pick(known)
        else:
            function = self._function = _Function(
                self._name(stems), role, caller if role == "closure" else None
            )
            if role == "recursion":
                function.parameters["depth"] = function.lasting["depth"] = "small"
            self._callers.append(caller)
            body = self._filled(template)
            self._function = self._callers.pop()
            again = ", ".join(["n", "depth - 1", *list(function.parameters)[1:]])
            text = function.text([body.replace("AGAIN", f"{function.name}({again})")], self._globals)
            (caller.inner if function.outer else self._definitions).append(text)
            self._helpers.append(function)
        arguments = [self._variable(kind) for kind in function.parameters.values()]
        arguments[: role == "recursion"] = [f"{each} % 4" for each in arguments[: role == "recursion"]]
        return f"{function.name}({', '.join([*['n'] * (function.outer is None), *arguments])})"

    def _helper_call(self):
        return self._call("helper", "update relax advance", "BLOCK\nreturn $int")

    def _risky_call(self):
        loop, cleanup = "for ~small in range(3):\n FEW\n RISK", "try:\n RISK\n return $int\nfinally:\n FEW"
        return self._call("risky", "attempt parse", f"«BLOCK\nRISK\nFEW¦{loop}¦{cleanup}»\nreturn $int")

    def _closure_call(self):
        if self._function.outer:
            return self._helper_call()
        return self._call("closure", "visit bump", "BLOCK\nreturn $int")

    def _generator_call(self):
        loop = "for ~small in range(«n¦4¦$small % 5»):\n LOOP\n yield $$int"
        return self._call(
            "generator", "produce walk", f"«¦¦yield $int\n»{loop}«¦¦\nFEW¦\nyield from range(2)»"
        )

    def _recursion_call(self):
        end = "«return AGAIN + $int¦return AGAIN - AGAIN¦~int = AGAIN\nFEW\nreturn ~int + $int»"
        return self._call("recursion", "search descend", f"if depth <= 0:\n return $int\nBLOCK\n{end}")

    def _nest_call(self):
        """One of the nests that `passes/nest_programs.py` makes, with the script that tiles it."""
        main, seed = self._function, self._choices.below(1 << 30)
        make = nest_programs.stencil if seed % 2 else nest_programs.scalar_nest
        lines, self.schedule, arguments = make(random.Random(seed))
        self._nest = "\n".join(lines).replace("def program", "def nest")
        self._definitions.append(self._nest)
        self._left -= len(lines)
        models = arguments(np.random.default_rng(0))[:3]
        shape = tuple(min(each, _LONGEST_NEST_AXIS[models[0].ndim]) for each in models[0].shape)
        for name, model in zip(("old", "new", "spare"), models):
            values = f"np.random.rand(*{shape})"
            self._setup.append(
                f"{name} = {f'np.asfortranarray({values})' if np.isfortran(model) else values}"
            )
            main.parameters[name] = None
        if make is nest_programs.scalar_nest:
            return f"nest(old, new, spare, {shape[0]})"
        main.parameters["weights"] = None
        self._setup.append("weights = np.random.rand(13) / 2")
        return self._choices.spelled("«old, new = ¦»nest(old, new, spare, weights, «7¦n % 12»)")
