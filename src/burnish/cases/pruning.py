"""Keeping the golden set within its cap, without losing what it covers."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from burnish.cases.case import Case, stable_order
from burnish.cases.categories import case_subject
from burnish.cases.clustering import Embedder
from burnish.cases.clustering.space import Space
from burnish.cases.duplicates import MIN_SIMILARITY, particulars
from burnish.cases.merging import has_all_written_in
from burnish.cases.selection import select_across_categories
from burnish.core.progress import log

# With fewer held-out cases, the gate can show only a very large gain.
_LEAST_HELD_OUT = 30


def prune(cases: Sequence[Case], cap: int, embedder: Embedder, keep: Collection[str] = ()) -> list[Case]:
    """The cases that stay, unchanged and in their order. Near-duplicates go even when the set is within `cap`.

    Pinned cases and the ids in `keep` always stay, and only they can take the set over `cap`. Ids are distinct.
    """
    fixed = {case.id for case in cases if case.role == "pinned" or case.id in keep}
    # Of two duplicates the first stays: a person's case, then one with an answer to learn from.
    ranked = sorted(cases, key=lambda c: (c.id not in fixed, bool(c.cycle_id), not c.reference, stable_order(c), c.id))
    merged = _without_duplicates(ranked, fixed, embedder)
    kept = {case.id for case in (merged if len(merged) <= cap else _within(cap, merged, fixed, embedder))}
    return [case for case in cases if case.id in kept]


def _without_duplicates(ranked: list[Case], fixed: set[str], embedder: Embedder) -> list[Case]:
    alike: dict[str, list[Case]] = defaultdict(list)
    for case in ranked:
        alike[particulars(case)].append(case)
    suspects = [case for cases in alike.values() if len(cases) > 1 for case in cases]
    space = Space([case.question for case in suspects], embedder)
    survivors: dict[str, list[int]] = defaultdict(list)
    dropped = set()
    for position, case in enumerate(suspects):
        kept = survivors[particulars(case)]
        earlier = [other for other in kept if case.cycle_id or has_all_written_in(suspects[other], case)]
        if case.id not in fixed and (
            any(suspects[other].family == case.family for other in earlier)
            or (earlier and space.similarity_to(position)[earlier].max() >= MIN_SIMILARITY)
        ):
            dropped.add(case.id)
        else:
            kept.append(position)
    return [case for case in ranked if case.id not in dropped]


def _within(cap: int, ranked: list[Case], fixed: set[str], embedder: Embedder) -> list[Case]:
    staying = [case for case in ranked if case.id in fixed]
    held_out = [case for case in ranked if case.id not in fixed and case.role == "holdout"]
    dev = [case for case in ranked if case.id not in fixed and case.role == "dev"]
    room = max(cap - len(staying), 0)
    uncovered = {case.category for case in dev} - {case.category for case in (*staying, *held_out)}
    wanted = max(_LEAST_HELD_OUT, len({case.category for case in held_out}))
    share = max((room + 1) // 2, room - len(dev), min(wanted, room - len(uncovered)))
    # Held-out cases are sampled by hash in each category. Choosing for variety would favour odd questions, and the
    # sample would no longer stand for the traffic.
    sample = select_across_categories(sorted(held_out, key=stable_order), share)
    if len(sample) < min(len(held_out), _LEAST_HELD_OUT):
        log.warning("A cap of %d leaves room for only %d held-out cases. Raise max_golden_cases.", cap, len(sample))
    visible = [case for case in staying if case.role != "holdout"]
    covered = {case.category for case in (*staying, *sample)}
    return [*staying, *sample, *_most_varied(dev, room - len(sample), visible, covered, embedder)]


def _most_varied(
    dev: list[Case], count: int, visible: list[Case], covered: set[str | None], embedder: Embedder
) -> list[Case]:
    """Picks one case of each category, uncovered ones first, and then each time the case least like those picked."""
    if count == 0 or count >= len(dev):
        return dev[:count]
    represented = {case.category for case in visible}
    firsts = select_across_categories(dev, len({case.category for case in dev}))
    firsts = sorted((c for c in firsts if c.category not in represented), key=lambda case: case.category in covered)
    chosen = [dev.index(case) for case in firsts[:count]]
    space = Space([case_subject(case) for case in (*dev, *visible)], embedder)
    likeness = np.full(len(dev), -np.inf)

    def cover(position: int) -> None:
        np.maximum(likeness, space.similarity_to(position)[: len(dev)], out=likeness)
        likeness[position : position + 1] = np.inf

    for position in (*chosen, *range(len(dev), len(dev) + len(visible))):
        cover(position)
    while len(chosen) < count:
        chosen.append(int(likeness.argmin()))
        cover(chosen[-1])
    return [dev[position] for position in chosen]
