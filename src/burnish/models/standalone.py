"""A model for a command that runs with no config."""

import os
from pathlib import Path

from burnish.core.config import Budget
from burnish.models.calls import Caller, prepare
from burnish.models.meter import Meter
from burnish.models.resolve import resolve_model


def standalone_caller(model_id: str) -> Caller:
    """A caller with the default budget. A local model's replies are cached only if BURNISH_CALL_CACHE is set."""
    cache, budget = os.environ.get("BURNISH_CALL_CACHE"), Budget()
    prepare(model := resolve_model(model_id, cache=Path(cache) if cache else None))
    return Caller(model, Meter(budget.max_model_calls, budget.max_usd))
