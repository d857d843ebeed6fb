"""Clusters of failures as plain text."""

from collections.abc import Sequence

from burnish.reports.layout import excerpt, listing
from burnish.scoring.causes import Cluster

_CAUSES = {"missing_knowledge": "missing knowledge", "tool_error": "tool error", "out_of_scope": "out of scope"}


def clusters_text(clusters: Sequence[Cluster]) -> str:
    """Two ranked lists: what a prompt may fix, and what may need a person. Empty if nothing failed."""
    if not clusters:
        return ""
    methods = " and ".join(sorted({excerpt(cluster.method) for cluster in clusters}))
    fixable = [cluster for cluster in clusters if cluster.cause == "prompt"]
    others = [cluster for cluster in clusters if cluster.cause != "prompt"]
    return "\n".join(
        [
            f"Failures by subject, clustered with {methods}.",
            *_ranked("A better prompt may fix", fixable),
            *_ranked("The cause may lie outside the prompt for", others),
        ]
    )


def _ranked(heading: str, clusters: Sequence[Cluster]) -> list[str]:
    total = sum(cluster.size for cluster in clusters)
    return listing(f"{heading} {_failures(total)}:", [_item(rank, each) for rank, each in enumerate(clusters, 1)])


def _item(rank: int, cluster: Cluster) -> str:
    cause = f", {_CAUSES[cluster.cause]}" if cluster.cause in _CAUSES else ""
    lines = [f"{rank}. {excerpt(cluster.name)} ({_failures(cluster.size)}{cause})"]
    lines += [f"asked:  {excerpt(each.question) or '(not logged)'} [{excerpt(each.id)}]" for each in cluster.examples]
    typical = cluster.examples[0]
    details = [f"answer: {excerpt(typical.answer) or '(no answer)'}"]
    details += [f"why:    {excerpt(typical.reason)}"] if typical.reason else []
    return "\n     ".join([*lines[:2], *details, *lines[2:]])


def _failures(count: int) -> str:
    return f"{count:,} failure{'' if count == 1 else 's'}"
