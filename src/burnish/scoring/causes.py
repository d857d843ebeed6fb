"""Failures, clustered by what was asked and by why they failed."""

from collections import defaultdict
from collections.abc import Sequence

from burnish.cases.categories import subject
from burnish.cases.clustering import Embedder
from burnish.cases.clustering.grouping import group
from burnish.core.records import Record
from burnish.core.text import fingerprint
from burnish.scoring.verdict import Cause

_EXAMPLES = 3


class Failure(Record):
    id: str
    question: str
    answer: str | None = None
    cause: Cause
    reason: str = ""
    previous_question: str = ""
    """What the user asked just before. It gives a short follow-up its subject."""


class Cluster(Record):
    name: str
    cause: Cause
    size: int
    examples: list[Failure]
    """The most typical failures, each with a different question."""
    failure_ids: list[str]
    method: str
    """The embedding model's name, or "words"."""


def failure_clusters(failures: Sequence[Failure], embedder: Embedder) -> list[Cluster]:
    """Returns clusters, largest first. A subject with two causes gives two, so that the rarer cause is seen."""
    failures = sorted(failures, key=lambda each: (each.id, each.question, each.answer or "", each.cause, each.reason))
    clusters = []
    for found in group([subject(each.question, each.previous_question) for each in failures], embedder):
        by_cause: dict[Cause, list[Failure]] = defaultdict(list)
        for position in found.members:
            by_cause[failures[position].cause].append(failures[position])
        clusters += [
            Cluster(
                name=found.name,
                cause=cause,
                size=len(members),
                examples=_examples(members),
                failure_ids=sorted(failure.id for failure in members),
                method=found.method,
            )
            for cause, members in by_cause.items()
        ]
    return sorted(clusters, key=lambda cluster: (-cluster.size, cluster.name, cluster.cause))


def _examples(failures: Sequence[Failure]) -> list[Failure]:
    examples: dict[str, Failure] = {}
    for failure in failures:
        examples.setdefault(fingerprint(failure.question), failure)
        if len(examples) == _EXAMPLES:
            break
    return list(examples.values())
