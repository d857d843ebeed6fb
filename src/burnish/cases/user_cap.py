"""One user's share of the cases is capped, so that nobody can steer the prompt by asking a lot."""

from collections import Counter
from collections.abc import Sequence

from burnish.cases.case import Case, one_per_conversation

_MAX_SHARE = 0.1
_ALWAYS_ALLOWED = 3


def within_user_cap(cases: Sequence[Case], users: int, known: Sequence[Case] = ()) -> list[Case]:
    """Keeps the steps of each user's first few conversations, counting those in `known`.

    `users` is how many users the log names. Among few users, one may have twice an equal share, so a log with one
    shared id, or none, loses nothing.
    """
    known, conversations = one_per_conversation(known), one_per_conversation(cases)
    counts = Counter(case.user for case in (*known, *conversations))
    anonymous = counts.pop(None, 0)
    share = max(_MAX_SHARE, 2 / max(users, 1))
    cap = max(counts.values(), default=0)
    # A lower cap makes the total smaller, and with it the share.
    while cap > _ALWAYS_ALLOWED and cap > (allowed := share * (anonymous + sum(min(n, cap) for n in counts.values()))):
        cap = max(int(allowed), _ALWAYS_ALLOWED)
    taken = Counter(case.user for case in known)
    kept = set()
    for case in conversations:
        taken[case.user] += 1
        if case.user is None or taken[case.user] <= cap:
            kept.add(case.evidence_key)
    return [case for case in cases if case.evidence_key in kept]
