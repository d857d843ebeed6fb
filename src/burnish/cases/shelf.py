"""An index that finds a case's possible twins without comparing it with every case of its family."""

from collections import defaultdict
from collections.abc import Iterator

from burnish.cases.case import Case

Marks = frozenset[str]
"""What a person wrote in a case. One case covers another only if it has all of the other's marks."""


class Shelf:
    def __init__(self) -> None:
        self._holding: dict[str | None, list[tuple[Marks, Case]]] = defaultdict(list)
        """Each case is under each of its marks, and under None."""
        self._filed: dict[str | None, list[tuple[Marks, Case]]] = defaultdict(list)
        """Each case is under its rarest mark alone."""

    def add(self, marks: Marks, case: Case) -> None:
        self._filed[self._rarest(marks)].append((marks, case))
        for mark in (None, *marks):
            self._holding[mark].append((marks, case))

    def with_all_of(self, marks: Marks) -> Iterator[Case]:
        return (case for own, case in reversed(self._holding[self._rarest(marks)]) if marks <= own)

    def with_only(self, marks: Marks) -> Iterator[Case]:
        return (case for mark in (None, *marks) for own, case in self._filed.get(mark, ()) if own <= marks)

    def _rarest(self, marks: Marks) -> str | None:
        return min(marks, key=lambda mark: len(self._holding.get(mark, ())), default=None)
