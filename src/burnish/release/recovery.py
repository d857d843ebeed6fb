"""Rebuilds a lost history from the versions' files, which do not say what was rejected or paused."""

from collections.abc import Iterable, Mapping

from burnish.release.history import Entry, History

_AUTHOR = "burnish"
_REBUILT = "Rebuilt from its file, because the history was lost."
_PAUSED = "The history was lost and rebuilt, so a person has to allow automatic changes again."


def rebuilt(parents: Mapping[int, int | None], ungated: Iterable[int], move: Entry) -> History:
    """Builds a history that ends in `move`, a person's choice. To be safe it pauses, and rejects all other lineages."""
    lineage = [move.version]
    while (parent := parents.get(lineage[-1])) is not None and parent < lineage[-1]:
        lineage.append(parent)
    first, *later = numbers = sorted({*parents, *lineage})
    were_live = {*parents.values(), *ungated, move.version}
    return History(
        entries=[
            Entry(action="start", version=first, author=_AUTHOR, reason=_REBUILT),
            *(
                Entry(
                    action="set" if number in were_live else "reject", version=number, author=_AUTHOR, reason=_REBUILT
                )
                for number in later
            ),
            move.model_copy(update={"undone": [number for number in numbers if number not in lineage]}),
            Entry(action="pause", version=move.version, author=_AUTHOR, reason=_PAUSED),
        ]
    )
