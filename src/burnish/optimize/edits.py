"""The `edits` optimizer: the changes that the experiment found. No model has to write anything."""

from burnish.optimize.experiment import describe
from burnish.optimize.search import Arena, Brief


class Edits:
    is_writer = False

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """All the cures and, if that loses, one fewer each time. Each was found with the earlier ones in place."""
        cures = brief.diagnosis.cures
        for count in range(len(cures), 0, -1):
            changes = [change for cure in cures[:count] for change in cure.changes]
            text = brief.editor.apply(changes)
            if (await arena.challenge(text, f"The prompt {describe(changes)}", by_model=False)).accepted:
                return
