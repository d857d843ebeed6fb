"""The `edits` optimizer: the changes that the diagnosis found. No model has to write anything more."""

from burnish.optimize.arena import Arena
from burnish.optimize.brief import Brief


class Edits:
    is_writer = False

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """Tries all the changes together. If that loses, it drops the untested leads, and then one cure at a time."""
        cures, leads = brief.diagnosis.cures, brief.diagnosis.leads
        for count in dict.fromkeys([len(cures) + len(leads), *range(len(cures), 0, -1)]):
            if await arena.try_edits(brief.editor, [*cures, *leads][:count]):
                return
