"""Failures by subject, as people read them."""

from collections.abc import Sequence

from burnish.privacy.titles import names_someone
from burnish.reports.layout import excerpt, listing
from burnish.scoring.causes import Cluster


def subjects(clusters: Sequence[Cluster]) -> list[Cluster]:
    """The clusters whose names tell a reader something.

    A later message, such as "Yes, please", seldom names its subject, and one message alone shares no words.
    """
    return [
        cluster
        for cluster in clusters
        if cluster.size > 1
        and cluster.examples
        and not cluster.examples[0].previous_question
        and not names_someone(cluster.name, [each.question for each in cluster.examples])
    ]


def subjects_text(clusters: Sequence[Cluster]) -> str:
    items = [
        f"{excerpt(each.name)} ({size_and_cause(each)}): {excerpt(each.examples[0].question)}"
        for each in subjects(clusters)
    ]
    return "\n".join(listing("Subjects of the opening questions that fail:", items))


def size_and_cause(cluster: Cluster) -> str:
    cause = "" if cluster.cause == "prompt" else f", {cluster.cause.replace('_', ' ')}"
    return f"{cluster.size:,} failures{cause}"
