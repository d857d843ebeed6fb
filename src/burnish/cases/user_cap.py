"""One user's share of the cases is capped, so that nobody can steer the prompt by asking a lot."""

from collections import Counter
from collections.abc import Sequence

from burnish.cases.case import Case

_MAX_SHARE = 0.1
_ALWAYS_ALLOWED = 3


def within_user_cap(cases: Sequence[Case], users: int, known: Sequence[Case] = ()) -> list[Case]:
    """The first cases of each user, counting those in `known`. `users` is how many the log names.

    Among few users, one may have twice an equal share. So a log with one shared id, or none, loses nothing.
    """
    counts = Counter(case.user for case in (*known, *cases))
    anonymous = counts.pop(None, 0)
    share = max(_MAX_SHARE, 2 / max(users, 1))
    cap = max(counts.values(), default=0)
    # A lower cap makes the total smaller, and with it the share.
    while cap > _ALWAYS_ALLOWED and cap > (allowed := share * (anonymous + sum(min(n, cap) for n in counts.values()))):
        cap = max(int(allowed), _ALWAYS_ALLOWED)
    taken = Counter(case.user for case in known)
    kept = []
    for case in cases:
        taken[case.user] += 1
        if case.user is None or taken[case.user] <= cap:
            kept.append(case)
    return kept
