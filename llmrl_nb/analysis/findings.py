"""What a check of a task, or a diagnosis of a run, reports."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple


class Finding(NamedTuple):
    cause: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}. {self.evidence} {self.advice}"


class Findings(list[Finding]):
    """A list that reads as prose, and says so when it is empty."""

    def __init__(self, findings: Iterable[Finding], all_clear: str) -> None:
        super().__init__(findings)
        self.all_clear = all_clear

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or self.all_clear

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
