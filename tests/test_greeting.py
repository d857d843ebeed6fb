"""The short call that a deployed cycle makes to each model before it spends anything."""

import asyncio

import pytest
from google.adk.models.base_llm import BaseLlm

from burnish.core.errors import BudgetError, DeniedError
from burnish.models.calls import Caller
from burnish.models.meter import Meter


class Failing(BaseLlm):
    status: int

    async def generate_content_async(self, llm_request, stream=False):
        error = RuntimeError("No.")
        error.status_code = self.status
        raise error
        yield


def greet(status, meter=None):
    asyncio.run(Caller(Failing(model="failing", status=status), meter or Meter()).greet())


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_wrong_name_or_a_missing_right_stops_the_cycle(status):
    with pytest.raises(DeniedError, match="failing"):
        greet(status)


def test_an_outage_is_left_to_the_real_calls_and_the_budget_still_holds():
    greet(503, meter := Meter(max_calls=1))
    with pytest.raises(BudgetError):
        greet(503, meter)
