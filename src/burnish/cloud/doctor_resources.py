"""The checks of a deployment: one for each resource, covering its settings and its policy. They only read."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import google.auth
from google import pubsub_v1
from google.api_core.exceptions import Forbidden, NotFound, from_http_response
from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession, Request
from google.cloud import bigquery, functions_v2, resourcemanager_v3, scheduler_v1, service_usage_v1, workflows_v1
from google.cloud.storage import Client as StorageClient

from burnish.cloud.bundle import CONFIG
from burnish.cloud.doctor import APPLY, Check, Defect, Finding, run_check, unchecked
from burnish.cloud.doctor_access import DEAD_LETTERS, PUBLIC, account_email, audit, expected_grants
from burnish.cloud.doctor_errors import LOG_IN, explain_error
from burnish.cloud.doctor_models import served
from burnish.cloud.settings import Settings
from burnish.cloud.wiring import function_name, load_wiring
from burnish.core.errors import describe
from burnish.core.records import now

_DEPLOY = "burnish deploy"
_SAVE_SETTINGS = "terraform output -raw env > cloud.env"
# The clients' own retries would keep a check waiting for minutes.
_ONCE: dict[str, Any] = {"retry": None, "timeout": 30}
_WITH_CONDITIONS = {"requested_policy_version": 3}
_DATASET_ROLES = {"READER": "dataViewer", "WRITER": "dataEditor", "OWNER": "dataOwner"}


def check_deployment(settings: Settings, store: str | None, models: Iterable[str]) -> list[Finding]:
    """`store` is the config's, or None if that is unknown."""
    credentials: list[Credentials] = []

    def log_in() -> list[Defect]:
        found, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        if not found.valid:
            found.refresh(Request())
        credentials.append(found)
        return []

    explain = partial(explain_error, settings)
    findings = run_check(Check("credentials", "application default", log_in), explain)
    if not credentials:
        blocked = unchecked("Its APIs, roles and resources cannot be read without credentials.", LOG_IN)
        return findings + run_check(Check("deployment", settings.project_id, lambda: [blocked]))
    checks = _Deployment(settings, store, credentials[0]).checks(models)
    return findings + [finding for check in checks for finding in run_check(check, explain)]


class _Deployment:
    def __init__(self, settings: Settings, store: str | None, credentials: Credentials) -> None:
        self._settings = settings
        self._store_bucket = store.split("/")[2] if store and store.startswith("gs://") else None
        self._wiring = load_wiring()
        self._grants = list(expected_grants(settings, self._wiring))
        self._project = f"projects/{settings.project_id}"
        self._in_project = f"--project={settings.project_id}"
        self._rest: dict[str, Any] = {"credentials": credentials, "transport": "rest"}
        self._storage = StorageClient(settings.project_id, credentials)
        self._bigquery = bigquery.Client(settings.project_id, credentials)
        self._session = AuthorizedSession(credentials)

    def checks(self, models: Iterable[str]) -> list[Check]:
        settings, wiring = self._settings, self._wiring
        tables = {"events": settings.events_table, "signals": settings.signals_table}
        tables |= {base: settings.own_table(base) for base in ("verdicts", "cycles")}
        buckets = {"store": self._store_bucket, "source": settings.source_bucket}
        gemini = sorted({name for name in models if re.fullmatch(r"gemini-(?!embedding)[\w.-]+", name)})
        named = [
            ("topic", [*wiring.topics, DEAD_LETTERS], self._topic),
            ("subscription", [*wiring.triggered_by("topic"), DEAD_LETTERS], self._subscription),
            ("backlog", [DEAD_LETTERS], self._backlog),
            ("workflow", [wiring.workflow], self._workflow),
            ("schedule", wiring.triggered_by("schedule"), self._schedule),
        ]
        return [
            Check("APIs", settings.project_id, self._apis),
            Check("roles", settings.project_id, self._project_roles),
            *(Check("bucket", name or base, partial(self._bucket, base, name)) for base, name in buckets.items()),
            Check("dataset", settings.dataset_id, self._dataset),
            *(Check("table", name or base, partial(self._table, base, name)) for base, name in tables.items()),
            *(
                Check("function", function_name(settings, key), partial(self._function, key))
                for key in wiring.functions
            ),
            *(Check("model", name, partial(self._model, name)) for name in gemini),
            *(Check(kind, settings.name(base), partial(look, base)) for kind, bases, look in named for base in bases),
        ]

    def _audit(self, resource: str, bindings: Any, removal: str) -> Iterator[Defect]:
        return audit(bindings, [grant for grant in self._grants if grant.resource == resource], removal)

    def _audit_through(self, client: Any, path: str, resource: str, group: str) -> Iterator[Defect]:
        policy = client.get_iam_policy({"resource": path, "options": _WITH_CONDITIONS}, **_ONCE)
        removal = f"gcloud {group} remove-iam-policy-binding {path.rpartition('/')[2]} {{}} {self._in_project}"
        bindings = [
            {"role": each.role, "members": each.members, "condition": {"expression": each.condition.expression}}
            for each in policy.bindings
        ]
        return self._audit(resource, bindings, removal)

    def _get(self, url: str, parameters: dict[str, str] | None = None) -> Any:
        """A plain REST read, for the APIs whose client libraries Burnish does not otherwise need."""
        response = self._session.get(url, params=parameters, timeout=_ONCE["timeout"])
        if not response.ok:
            raise from_http_response(response)
        return response.json()

    def _apis(self) -> Iterator[Defect]:
        request = {"parent": self._project, "names": [f"{self._project}/services/{api}" for api in self._wiring.apis]}
        services = service_usage_v1.ServiceUsageClient(**self._rest).batch_get_services(request, **_ONCE).services
        enabled = {each.name.rpartition("/")[2] for each in services if each.state == service_usage_v1.State.ENABLED}
        if off := [api for api in self._wiring.apis if api not in enabled]:
            yield Defect(f"Disabled: {', '.join(off)}.", f"gcloud services enable {' '.join(off)} {self._in_project}")

    def _project_roles(self) -> Iterator[Defect]:
        client = resourcemanager_v3.ProjectsClient(**self._rest)
        return self._audit_through(client, self._project, "project", "projects")

    def _bucket(self, base: str, name: str | None) -> Iterator[Defect]:
        if name is None:
            yield Defect("The settings name no such bucket.", _SAVE_SETTINGS)
            return
        bucket = self._storage.get_bucket(name, **_ONCE)
        access = bucket.iam_configuration
        for holds, fault, option in [
            (access.public_access_prevention == "enforced", "It can be made public.", "--public-access-prevention"),
            (access.uniform_bucket_level_access_enabled, "It allows ACLs.", "--uniform-bucket-level-access"),
            (bucket.versioning_enabled or base != "store", "It keeps no versions.", "--versioning"),
        ]:
            if not holds:
                yield Defect(fault, f"gcloud storage buckets update gs://{name} {option}")
        bindings = bucket.get_iam_policy(**_WITH_CONDITIONS, **_ONCE).bindings
        removal = f"gcloud storage buckets remove-iam-policy-binding gs://{name} {{}}"
        yield from self._audit(f"bucket {base}", bindings, removal)

    def _dataset(self) -> Iterator[Defect]:
        name = f"{self._settings.project_id}.{self._settings.dataset_id}"
        for entry in self._bigquery.get_dataset(name, **_ONCE).access_entries:
            if entry.entity_id in PUBLIC:
                role = f"roles/bigquery.{_DATASET_ROLES[entry.role]}" if entry.role in _DATASET_ROLES else entry.role
                revoke = f'REVOKE `{role}` ON SCHEMA `{name}` FROM "specialGroup:{entry.entity_id}"'
                yield Defect(
                    f"It is public: {entry.entity_id} holds {role}.", f"bq query --nouse_legacy_sql '{revoke}'"
                )

    def _table(self, base: str, name: str | None) -> Iterator[Defect]:
        if name is None:
            yield Defect("The settings name no such table.", _SAVE_SETTINGS)
            return
        bindings = self._bigquery.get_iam_policy(name, **_ONCE).bindings
        project, dataset, table = name.rsplit(".", 2)
        removal = f"bq remove-iam-policy-binding {{}} {project}:{dataset}.{table}"
        yield from self._audit(f"table {base}", bindings, removal)

    def _topic_path(self, base: str) -> str:
        return f"{self._project}/topics/{self._settings.name(base)}"

    def _topic(self, base: str) -> Iterator[Defect]:
        client = pubsub_v1.PublisherClient(**self._rest)
        client.get_topic(topic=self._topic_path(base), **_ONCE)
        return self._audit_through(client, self._topic_path(base), f"topic {base}", "pubsub topics")

    def _subscription(self, base: str) -> Iterator[Defect]:
        client = pubsub_v1.SubscriberClient(**self._rest)
        path = f"{self._project}/subscriptions/{self._settings.name(base)}"
        subscription = client.get_subscription(subscription=path, **_ONCE)
        step = self._wiring.steps.get(base)
        if subscription.topic != (topic := self._topic_path(step.topic if step and step.topic else base)):
            yield Defect(f"It reads {subscription.topic}, not {topic}.")
        push = subscription.push_config
        if step and not (push.push_endpoint.endswith(f"/{base}") and push.oidc_token.service_account_email):
            yield Defect("It does not push to its step with a token.")
        if step and subscription.dead_letter_policy.dead_letter_topic != self._topic_path(DEAD_LETTERS):
            yield Defect("It does not forward failed messages to the dead letters.")
        yield from self._audit_through(client, path, f"subscription {base}", "pubsub subscriptions")

    def _backlog(self, base: str) -> Iterator[Defect]:
        """Counts dead letters through Cloud Monitoring, because pulling them would count as a delivery."""
        name = self._settings.name(base)
        query = {
            "filter": 'metric.type="pubsub.googleapis.com/subscription/num_undelivered_messages" '
            f'AND resource.labels.subscription_id="{name}"',
            "interval.startTime": (now() - timedelta(minutes=15)).isoformat(),
            "interval.endTime": now().isoformat(),
        }
        series = self._get(f"https://monitoring.googleapis.com/v3/{self._project}/timeSeries", query).get("timeSeries")
        if not series:
            yield unchecked("Cloud Monitoring has no count yet. In a new deployment, wait a few minutes.")
        elif waiting := int(series[0]["points"][0]["value"]["int64Value"]):
            pull = f"gcloud pubsub subscriptions pull {name} --limit={waiting} {self._in_project}"
            yield Defect(f"Messages that no function could handle: {waiting}. Add --auto-ack to clear them.", pull)

    def _read_function(self, key: str) -> functions_v2.Function:
        path = f"{self._settings.location}/functions/{function_name(self._settings, key)}"
        return functions_v2.FunctionServiceClient(**self._rest).get_function(name=path, **_ONCE)

    def _model(self, name: str) -> Iterator[Defect]:
        try:
            yield from served(self._session, self._settings, self._read_function("judge"), name)
        except NotFound:
            yield unchecked("There is no function to call it.", APPLY)

    def _function(self, base: str) -> Iterator[Defect]:
        function = self._read_function(base)
        service = function.service_config
        if function.state != functions_v2.Function.State.ACTIVE:
            causes = "".join(f" {each.message}" for each in function.state_messages)
            yield Defect(f"It is {functions_v2.Function.State(function.state).name}, not ACTIVE.{causes}", _DEPLOY)
        if service.service_account_email != (
            own := account_email(self._settings, self._wiring.functions[base].account)
        ):
            yield Defect(f"It runs as {service.service_account_email}, not {own}.")
        if service.ingress_settings != functions_v2.ServiceConfig.IngressSettings.ALLOW_INTERNAL_ONLY:
            yield Defect("Its ingress is not limited to the project.")
        for part in (partial(self._invokers, base, service.service), partial(self._source, function)):
            try:
                yield from part()
            except (Forbidden, NotFound) as error:
                # The function exists, so this error must not be reported as a missing function.
                fix = explain_error(self._settings, error).fix if isinstance(error, Forbidden) else _DEPLOY
                yield unchecked(describe(error), fix)

    def _invokers(self, base: str, service: str) -> Iterator[Defect]:
        """Checks who may call a function. The policy of its Cloud Run service decides that."""
        if not service:
            yield Defect("It has no Cloud Run service.", _DEPLOY)
            return
        url = f"https://run.googleapis.com/v2/{service}"
        target = f"{service.rpartition('/')[2]} --region={self._settings.region} {self._in_project}"
        if self._get(url).get("invokerIamDisabled"):
            yield Defect(
                "It is public: callers need no role.", f"gcloud run services update {target} --invoker-iam-check"
            )
        bindings = self._get(f"{url}:getIamPolicy", {"options.requestedPolicyVersion": "3"}).get("bindings", [])
        yield from self._audit(
            f"function {base}", bindings, f"gcloud run services remove-iam-policy-binding {target} {{}}"
        )

    def _source(self, function: functions_v2.Function) -> Iterator[Defect]:
        """Checks that a bundle is deployed. Google renames its copy of the source, so this looks inside the archive."""
        source = function.build_config.source.storage_source
        blob = self._storage.bucket(source.bucket).blob(source.object_, generation=source.generation or None)
        with blob.open("rb", chunk_size=2**18, **_ONCE) as file, zipfile.ZipFile(file) as archive:
            if CONFIG not in archive.namelist():
                yield Defect("It still runs Terraform's placeholder.", _DEPLOY)

    def _workflow(self, base: str) -> Iterator[Defect]:
        path = f"{self._settings.location}/workflows/{self._settings.name(base)}"
        workflow = workflows_v1.WorkflowsClient(**self._rest).get_workflow(name=path, **_ONCE)
        if workflow.state != workflows_v1.Workflow.State.ACTIVE:
            yield Defect(f"It is not active. {workflow.state_error.details}".strip())
        variables = [f"{step.upper().replace('-', '_')}_URL" for step in self._wiring.triggered_by("workflow")]
        if unset := [variable for variable in variables if not workflow.user_env_vars.get(variable)]:
            yield Defect(f"It has no {', '.join(unset)}.")

    def _schedule(self, base: str) -> Iterator[Defect]:
        name, region = self._settings.name(base), self._settings.region
        client = scheduler_v1.CloudSchedulerClient(**self._rest)
        job = client.get_job(name=f"{self._settings.location}/jobs/{name}", **_ONCE)
        if job.state == scheduler_v1.Job.State.PAUSED:
            yield Defect("It is paused.", f"gcloud scheduler jobs resume {name} --location={region} {self._in_project}")
        elif job.state != scheduler_v1.Job.State.ENABLED:
            yield Defect(f"It is {scheduler_v1.Job.State(job.state).name}.")
        if job.status.code > 0:
            function = self._read_function(self._wiring.function_of(base))
            # A tick from before the last deploy says nothing about what runs now. The placeholder fails every one.
            if not (job.last_attempt_time and function.update_time and job.last_attempt_time < function.update_time):
                target = f"{function.name.rpartition('/')[2]} --region={region} {self._in_project}"
                yield Defect(
                    f"Its last tick failed with status {job.status.code}.", f"gcloud functions logs read {target}"
                )
