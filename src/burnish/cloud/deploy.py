"""Rolling a bundle out. Terraform owns every setting of the functions; a deploy changes only their source."""

import contextlib
import hashlib
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound, PreconditionFailed
from google.api_core.operation import Operation
from google.cloud import functions_v2
from google.cloud.storage import Blob, Bucket
from google.cloud.storage import Client as StorageClient

from burnish.cloud import bundle
from burnish.cloud.bundle_models import require_hosted_models
from burnish.cloud.calls import calling
from burnish.cloud.settings import Settings
from burnish.cloud.wiring import function_name, load_wiring
from burnish.core.errors import InputError, ServiceError
from burnish.core.progress import log
from burnish.core.records import Record, digest

# Cloud Build may run as few as two at once, and a build that waits six minutes for its turn expires.
_BUILDS_AT_ONCE = 2
_ATTEMPTS = 3
_MAX_WAIT_SECONDS = 1800
_REQUEST_SECONDS = 60


class DeployResult(Record):
    source: str
    python_version: str
    deployed: list[str]
    failed: dict[str, str]
    """The cause, by the function's name."""
    left_out: dict[str, str]
    """Why each of the agent's other files was not deployed."""


def deploy(config_path: Path, settings: Settings) -> DeployResult:
    if not settings.source_bucket:
        raise InputError("BURNISH_SOURCE_BUCKET is not set. Run `terraform output -raw env > cloud.env` again.")
    with calling("Connecting to Cloud Functions"):
        client = functions_v2.FunctionServiceClient(transport="rest")
        bucket = StorageClient(settings.project_id).bucket(settings.source_bucket)
    functions = _existing_functions(client, settings)
    python_version = _python_version(functions.values())
    demo_models = {each.service_config.environment_variables.get("DEMO_MODEL_ID", "") for each in functions.values()}
    require_hosted_models(config_path, demo_models)
    built = bundle.build(config_path, python_version, demo_models)
    source = _upload(built.zipped(), bucket)
    rollout = _Rollout(client, bucket, source)
    lacking = {name: function.name for name, function in functions.items() if not rollout.has_bundle(function)}
    log.info("%d of %d functions lack this bundle. Each build takes several minutes.", len(lacking), len(functions))
    rollout.build(lacking)
    return DeployResult(
        source=f"gs://{source.bucket}/{source.object_}",
        python_version=python_version,
        deployed=[name for name in functions if name not in rollout.failed],
        failed=rollout.failed,
        left_out=built.left_out,
    )


def _existing_functions(
    client: functions_v2.FunctionServiceClient, settings: Settings
) -> dict[str, functions_v2.Function]:
    names, found = [function_name(settings, key) for key in load_wiring().functions], {}
    for name in names:
        with calling(f"Reading the function {name}"), contextlib.suppress(NotFound):
            found[name] = client.get_function(name=f"{settings.location}/functions/{name}", timeout=_REQUEST_SECONDS)
    if missing := [name for name in names if name not in found]:
        raise InputError(
            f"Nothing was deployed, because {settings.location} has no function {', '.join(missing)}. "
            "Run `terraform apply` first."
        )
    return found


def _python_version(functions: Iterable[functions_v2.Function]) -> str:
    runtimes = ", ".join(sorted({function.build_config.runtime for function in functions}))
    if not (version := re.fullmatch(r"python(3)(\d+)", runtimes)):
        raise InputError(
            f"The functions must share one Python runtime, but have: {runtimes}. "
            "Replace the odd ones with `terraform apply -replace=…`."
        )
    return f"{version[1]}.{version[2]}"


def _upload(archive: bytes, bucket: Bucket) -> functions_v2.StorageSource:
    name = f"bundles/{hashlib.sha256(archive).hexdigest()}.zip"
    # The name is the content's hash, so an object that exists already is this very bundle.
    with calling(f"Uploading gs://{bucket.name}/{name}"), contextlib.suppress(PreconditionFailed):
        bucket.blob(name).upload_from_string(archive, "application/zip", if_generation_match=0)
    return functions_v2.StorageSource(bucket=bucket.name, object_=name)


@dataclass
class _Rollout:
    client: functions_v2.FunctionServiceClient
    bucket: Bucket
    source: functions_v2.StorageSource
    failed: dict[str, str] = field(default_factory=dict)

    def has_bundle(self, function: functions_v2.Function) -> bool:
        # An operator who may only write to the bucket rebuilds everything.
        with calling(f"Reading gs://{self.bucket.name}"), contextlib.suppress(Forbidden):
            return bool(self._receipt(function).exists())
        return False

    def build(self, paths: dict[str, str]) -> None:
        waiting = deque((name, 1) for name in paths)
        running: deque[tuple[str, int, Operation]] = deque()
        while waiting or running:
            if waiting and len(running) < _BUILDS_AT_ONCE:
                name, attempt = waiting.popleft()
                with self._noting_failure(name):
                    running.append((name, attempt, self._start(paths[name])))
                continue
            name, attempt, operation = running.popleft()
            with self._noting_failure(name):
                error = operation.exception(timeout=_MAX_WAIT_SECONDS)
                if error and "status: EXPIRED" in str(error) and attempt < _ATTEMPTS:
                    log.info("  %s expired in Cloud Build's queue, and will be tried again", name)
                    waiting.append((name, attempt + 1))
                    continue
                operation.result()
                log.info("  %s is deployed", name)
                # If the receipt cannot be written, the next deploy merely builds this function again.
                with contextlib.suppress(GoogleAPICallError):
                    built = self.client.get_function(name=paths[name], timeout=_REQUEST_SECONDS)
                    self._receipt(built).upload_from_string(b"", if_generation_match=0)

    def _start(self, path: str) -> Operation:
        change = {"name": path, "build_config": {"source": {"storage_source": self.source}}}
        request = {"function": change, "update_mask": {"paths": ["build_config.source"]}}
        return self.client.update_function(request, timeout=_REQUEST_SECONDS)

    def _receipt(self, function: functions_v2.Function) -> Blob:
        """The object that records that this bundle was built for the function as it is now.

        The function itself cannot show that: it reports Google's copy of its source even if the build failed.
        """
        copy = function.build_config.source.storage_source
        state = [function.name, str(function.update_time), function.service_config.revision, copy.generation]
        return self.bucket.blob(f"built/{digest([self.source.object_, *state])}")

    @contextlib.contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            with calling(f"Updating {name}"):
                try:
                    yield
                except TimeoutError as error:
                    raise ServiceError(f"{name} was still building after {_MAX_WAIT_SECONDS} seconds.") from error
        except (InputError, ServiceError) as error:
            self.failed[name] = str(error)
            log.info("  %s failed", name)
