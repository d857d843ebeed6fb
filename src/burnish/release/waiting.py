"""What a person is told about a candidate that waits for them. It holds nothing that a user wrote."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from burnish.core.errors import ServiceError
from burnish.core.progress import log
from burnish.core.store import Store
from burnish.release.history import Entry

PAGE = "report.html"
_BUCKET, _SIGNED_IN_BROWSER = "gs://", "https://storage.cloud.google.com/"


def page_folder(version: int) -> str:
    # Not under prompts/, which agents may read and erasure leaves alone.
    return f"canaries/waiting_{version}"


def bucket_link(place: str) -> str | None:
    """The address at which a signed-in browser opens an object. None if `place` is not in a bucket."""
    return _SIGNED_IN_BROWSER + quote(place.removeprefix(_BUCKET)) if place.startswith(_BUCKET) else None


def how_to_decide(store: Store, version: int) -> str:
    key = f"{page_folder(version)}/{PAGE}"
    place = store.locate(key)
    in_bucket = bucket_link(place)
    link = in_bucket or Path(place).absolute().as_uri()
    options = f"--version {version}{' --env cloud.env' if in_bucket else ''}"
    commands = f"Run `burnish prompt approve {options}` or `burnish prompt reject {options}`."
    try:
        return f"Its page: {link}\n{commands}" if store.read(key) else commands
    except (ServiceError, OSError):
        return commands


def log_waiting(store: Store, app_name: str, entries: Sequence[Entry]) -> None:
    """Logs each version that now awaits approval. Terraform's alert matches the event's name."""
    for version in (entry.version for entry in entries if entry.action == "hold"):
        steps = how_to_decide(store, version)
        log.warning("%s: version %d awaits approval. %s", app_name, version, steps, extra={"event": "awaits_person"})
