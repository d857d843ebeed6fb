"""Detects a tool that failed only because it ran in a worker thread."""

import re
from collections.abc import Iterable

from burnish.core.session import ToolCall
from burnish.core.text import leaves

# The errors that sqlite3, signal, asyncio and greenlet raise in the wrong thread.
_WRONG_THREAD = re.compile(
    r"can only be used in that same thread\. The object was created in thread id"
    r"|Recursive use of cursors not allowed|signal only works in main thread"
    r"|There is no current event loop in thread|no running event loop|[Cc]annot switch to a different thread"
)


def thread_bound_tool(calls: Iterable[ToolCall]) -> str | None:
    """The first tool with such an error. Results are searched too, since many tools return what they catch."""
    for call in calls:
        if any(_WRONG_THREAD.search(text) for text in leaves([call.error, call.result])):
            return call.name
    return None
