"""The result of `explain`. Making one does not load the code that draws pages."""

import functools
import os
from collections.abc import Callable
from typing import Any, Self

from fusile.explain.pages.findings import Findings

_NOTEBOOK_LINES = 400  # of each stage, since a notebook stores its outputs


class Explanation(str):
    """What `explain` returns: a string, which a notebook shows as a page and `save` writes as one."""

    _findings: Findings

    def __new__(cls, findings: Findings) -> Self:
        text = [f"{findings.name}: {findings.verdict}" if findings.name else findings.verdict]
        text += [f"  {remark}" for remark in findings.remarks]
        for heading, filename, lines in findings.listings:
            if noted := [number for number in lines if (filename, number) in findings.notes]:
                text.append(f"\n{heading}")
            for number in noted:
                text.append(f"{number:5} | {lines[number]}")
                text += [f"{'':5} = {note}" for note in findings.notes[filename, number]]
        self = super().__new__(cls, "\n".join(text))
        self._findings = findings._replace(studies=functools.cache(findings.studies))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the explanation to `path`, as one HTML page that needs no other file.

        The page adds the kernels' graph, the IR at each stage and any profile, so this compiles again.
        """
        from fusile.explain.pages import page

        text = page.document(self._findings)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)

    def _repr_html_(self) -> str:
        from fusile.explain.pages import page

        return page.fragment(self._findings, _NOTEBOOK_LINES)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[[str], str], tuple[str]]:
        return str, (str(self),)
