"""Evidence that a canary fails less than a margin more often than its control, valid however often it is looked at.

Each small block of sessions gives a gap: the canary's failure rate less the control's. A bet wins what the gap falls
short of the margin, and loses what it goes over. If the true gap is at least the margin in each block, whatever the
base rate, the wealth is a supermartingale. By Ville's inequality it reaches 1/alpha with probability alpha at most.
"""

import math
from collections.abc import Iterable

from burnish.release.harm import Counts

FALSE_PROMOTIONS = 0.05
BLOCK_SESSIONS_PER_ARM = 2
# The stake that grows fastest is the margin over a gap's variance, which is about 1/12 at common failure rates.
_STAKE_PER_MARGIN = 12
_MOST_STAKE = 0.9


def is_within(margin: float, blocks: Iterable[Counts]) -> bool:
    return sum(math.log(payout(margin, block)) for block in blocks) >= -math.log(FALSE_PROMOTIONS)


def payout(margin: float, block: Counts) -> float:
    gap = block.canary_bad / block.canary - block.control_bad / block.control
    return 1 + min(_STAKE_PER_MARGIN * margin, _MOST_STAKE) * (margin - gap)
