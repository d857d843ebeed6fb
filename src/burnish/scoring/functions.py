"""The owner's own scorers."""

import inspect
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.core.errors import describe
from burnish.core.importing import place_of
from burnish.core.progress import log
from burnish.scoring.scorer import Context, one_score
from burnish.scoring.verdict import PASS_MARK, Score, Verdict

_RESULTS = 'a bool, a number from 0 to 1, {"value": …, "reason": "…"} or None'


@dataclass
class OwnersFunction:
    name: str
    function: Callable[[Context], Any]
    code: str = ""
    """A digest of its module."""
    _has_warned: bool = field(default=False, init=False)

    async def score(self, context: Context) -> Verdict | None:
        try:
            # A copy, so that a function that sorts or pops a list changes no record.
            result = self.function(replace(context, session=context.session.model_copy(deep=True)))
            result = await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            return self._broken(context, f"raised{place_of(error)}: {describe(error)}")
        value, reason = result, None
        if isinstance(result, dict) and "value" in result:
            value, reason = result["value"], result.get("reason")
        if value is None:
            return None
        # NumPy's bool is not a `numbers.Real`.
        is_number = isinstance(value, numbers.Real) or type(value).__name__ in ("bool", "bool_")
        if not is_number or not 0 <= value <= 1:
            return self._broken(context, f"returned {repr(result)[:80]}. It must return {_RESULTS}.")
        reason = str(reason or f"The scorer {self.name} {'passes' if value >= PASS_MARK else 'fails'} it.")
        return one_score(self.name, Score(value=float(value), reason=reason, by="owner"))

    def _broken(self, context: Context, what: str) -> Verdict:
        reason = f"The scorer {self.name} {what}"
        if not (self._has_warned or context.is_variant):
            self._has_warned = True
            log.warning("%s", reason)
        return one_score(self.name, Score.of(None, reason, "owner"))
