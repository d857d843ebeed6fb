"""The roles that Terraform grants, and what a resource's policy must and must not hold."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from burnish.cloud.doctor import Defect
from burnish.cloud.settings import Settings
from burnish.cloud.wiring import Wiring

DEAD_LETTERS = "dead-letters"
PUBLIC = ("allUsers", "allAuthenticatedUsers")

_SERVICE_AGENT = "serviceAccount:service-*@gcp-sa-{}.iam.gserviceaccount.com"
_PUBSUB_AGENT = _SERVICE_AGENT.format("pubsub")
_CALLERS = {"schedule": "burnish-caller", "topic": "burnish-caller", "workflow": "burnish-workflow"}
_TABLE_ROLES = {
    "read_events": ("events", "roles/bigquery.dataViewer"),
    "read_signals": ("signals", "roles/bigquery.dataViewer"),
    "read_verdicts": ("verdicts", "roles/bigquery.dataViewer"),
    "write_verdicts": ("verdicts", "roles/bigquery.dataEditor"),
    "write_cycles": ("cycles", "roles/bigquery.dataEditor"),
}
_BASIC_ROLES = ("roles/owner", "roles/editor")


class Grant(NamedTuple):
    resource: str
    """Its kind, and its name without the suffix: `topic judge-batch`."""
    member: str
    role: str
    prefix: str | None = None
    """The prefix of the objects to which an IAM condition may limit the role."""
    condition: str | None = None
    """An IAM condition that is always true, so a binding with it counts as unconditional."""


def account_email(settings: Settings, account: str) -> str:
    # The project `example.com:app` has its accounts at app.example.com.
    domain = ".".join(reversed(settings.project_id.split(":")))
    return f"{settings.name(account)}@{domain}.iam.gserviceaccount.com"


def expected_grants(settings: Settings, wiring: Wiring) -> Iterator[Grant]:
    def member(account: str) -> str:
        return f"serviceAccount:{account_email(settings, account)}"

    for base, function in wiring.functions.items():
        own = member(function.account)
        for caller in sorted({_CALLERS[step.trigger] for step in function.steps.values()}):
            yield Grant(f"function {base}", member(caller), "roles/run.invoker")
        yield Grant("bucket store", own, "roles/storage.objectViewer")
        yield from (Grant("bucket store", own, "roles/storage.objectUser", prefix) for prefix in function.writes)
        yield from (Grant(f"topic {topic}", own, "roles/pubsub.publisher") for topic in function.publishes)
        for role in sorted({role for need in function.needs for role in wiring.project_roles[need]}):
            custom = f"projects/{settings.project_id}/roles/{settings.name(role).replace('-', '_')}"
            yield Grant("project", own, role if role.startswith("roles/") else custom)
        for table, role in (_TABLE_ROLES[need] for need in function.needs if need in _TABLE_ROLES):
            yield Grant(f"table {table}", own, role)
    for step in wiring.triggered_by("topic"):
        yield Grant(f"subscription {step}", _PUBSUB_AGENT, "roles/pubsub.subscriber")
    yield Grant(f"topic {DEAD_LETTERS}", _PUBSUB_AGENT, "roles/pubsub.publisher")
    for service in wiring.service_agents:
        yield Grant("project", _SERVICE_AGENT.format(service), f"roles/{service}.serviceAgent", condition=wiring.always)
    for account in ("burnish-workflow", "burnish-build"):
        yield Grant("project", member(account), "roles/logging.logWriter")


def _gives(held: str, wanted: str) -> bool:
    """Terraform grants the predefined role where Google lets no custom role hold the permission."""
    return held == wanted or (held == "roles/aiplatform.user" and wanted.startswith("projects/"))


def audit(bindings: Iterable[Mapping[str, Any]], grants: list[Grant], removal: str) -> Iterator[Defect]:
    """`bindings` are as in IAM's JSON. `removal` is the command that removes one, with {} for its options."""
    held = [
        (member, binding["role"], (binding.get("condition") or {}).get("expression"))
        for binding in bindings
        for member in sorted(binding.get("members", []))
    ]
    ours = {grant.member for grant in grants}
    # Terraform's grants are additive, so no apply takes these away.
    for member, role, _ in held:
        if member in PUBLIC or (member in ours and role in _BASIC_ROLES):
            fault = "It is public" if member in PUBLIC else "More than it needs"
            yield Defect(f"{fault}: {member} holds {role}.", removal.format(f"--member={member} --role={role}"))
    lacking: dict[tuple[str, str], list[str]] = {}
    for grant in grants:
        conditions = [when for who, role, when in held if _gives(role, grant.role) and fnmatchcase(who, grant.member)]
        if not any(
            not when or when == grant.condition or (grant.prefix and f'/objects/{grant.prefix}"' in when)
            for when in conditions
        ):
            lacking.setdefault((grant.member, grant.role), []).extend([grant.prefix] if grant.prefix else [])
    for (member, role), prefixes in lacking.items():
        yield Defect(f"{member} lacks {role}{' on ' if prefixes else ''}{', '.join(prefixes)}.")
