"""Tells a team's chat about changes. The URL is a secret, and a message holds nothing that a user wrote."""

import html
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from burnish.core.progress import log
from burnish.release.history import Action, Entry

TIMEOUT_SECONDS = 5

# A person's reason is left out, because it may quote a conversation.
_NEWS: dict[Action, str] = {
    "release": "version {version} is live. {reason}",
    "canary": "version {version} is in a canary. {reason}",
    "hold": "version {version} awaits approval. {reason}",
    "withdraw": "the canary of version {version} was rolled back. {reason}",
    "approve": "{author} approved version {version}, which is live.",
    "reject": "{author} rejected version {version}.",
    "void": "version {version} is no longer a candidate.",
    "set": "{author} made version {version} live, with no gate.",
    "rollback": "{author} rolled back to version {version}.",
    "reset": "{author} reset the prompt to version {version}.",
    "pause": "{author} paused automatic changes.",
    "resume": "{author} resumed automatic changes.",
}


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    app_name: str
    how_to_decide: Callable[[int], str]

    def __call__(self, entries: Sequence[Entry]) -> None:
        """Posts the news once, after the change is made. It never raises."""
        lines = [f"{self.app_name}: {_NEWS[entry.action].format_map(dict(entry))}" for entry in entries]
        lines += [self.how_to_decide(entry.version) for entry in entries if entry.action == "hold"]
        # Slack reads <...> as a link or a mention.
        body = json.dumps({"text": html.escape("\n".join(lines), quote=False)}).encode()
        if not self.url.startswith(("https://", "http://")):
            log.warning("The change was not announced: webhook_url must start with https:// or http://.")
            return
        try:
            # Not httpx, which logs each request's URL.
            urlopen(Request(self.url, body, {"Content-Type": "application/json"}), timeout=TIMEOUT_SECONDS).close()
        except Exception as error:
            # An error's own message can hold the URL.
            cause = f"status {error.code}" if isinstance(error, HTTPError) else type(error).__name__
            log.warning("The change was not announced: the webhook failed with %s.", cause)
