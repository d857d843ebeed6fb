"""The Prompt Registry's resources. A prompt is a dataset, and its versions are snapshots of that dataset."""

import copy
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from pydantic.alias_generators import to_snake

from burnish.cloud.vertex_client import VertexRefusal, calling_vertex, connect

_REQUEST_SECONDS = 20
_READ_OPTIONS = {"retry_options": {"attempts": 3}}
# A prompt must have one user message. The agent's prompt is the system instruction.
_USER_MESSAGE = "{question}"


@dataclass(frozen=True)
class Head:
    """A prompt's current content, as the service sent it."""

    dataset: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.dataset["name"]).rpartition("/")[2]

    @property
    def text(self) -> str:
        """Empty if the prompt has none that Burnish can read."""
        parts = _holder(self.dataset.get("metadata", {})).get("parts", [])
        text = "\n\n".join(part["text"] for part in parts if "text" in part)
        return "" if text == _USER_MESSAGE else text

    def with_text(self, text: str) -> dict[str, Any]:
        """The body of a write that changes the text alone, and only if nothing has changed since this was read."""
        kept = ("etag", "displayName", "description", "labels", "metadata")
        body = copy.deepcopy({key: self.dataset[key] for key in kept if key in self.dataset})
        holder = _holder(body["metadata"])
        holder["parts"] = [{"text": text}, *(part for part in holder["parts"] if "text" not in part)]
        return body


def _holder(metadata: dict[str, Any]) -> dict[str, Any]:
    """The system instruction or, in a prompt that has none, its only message."""
    message = _field(_field(_field(metadata, "promptApiSchema"), "multimodalPrompt"), "promptMessage")
    instruction, contents = _field(message, "systemInstruction"), message.get("contents", [])
    if any(part.get("text") for part in instruction.get("parts", [])) or len(contents) != 1:
        return instruction
    only: dict[str, Any] = contents[0]
    return only


def _field(value: dict[str, Any], name: str) -> dict[str, Any]:
    """Reads a field in camelCase or snake_case, because Google's clients write `metadata` in either."""
    return value.get(name) or value.get(to_snake(name)) or {}


class Datasets:
    def __init__(self, project: str, location: str) -> None:
        self._project = project
        self._location = location

    def get(self, prompt_id: str) -> Head | None:
        try:
            return Head(self._read(f"datasets/{prompt_id}"))
        except VertexRefusal as refusal:
            if refusal.not_found:
                return None
            raise

    def ids_named(self, display_name: str) -> list[str]:
        condition = f"display_name={json.dumps(display_name, ensure_ascii=False)}"
        return [Head(dataset).id for dataset in self._list("datasets", filter=condition)]

    def version_names(self, prompt_id: str) -> set[str]:
        return {version.get("displayName", "") for version in self._list(f"datasets/{prompt_id}/datasetVersions")}

    def create(self, display_name: str, model: str, text: str, version_name: str) -> str:
        """Makes a prompt and then its first version, and returns the prompt's id."""
        data = {
            "model": model,
            "system_instruction": {"parts": [{"text": text}]},
            "contents": [{"role": "user", "parts": [{"text": _USER_MESSAGE}]}],
        }
        config = {"prompt_display_name": display_name, "version_display_name": version_name}
        with calling_vertex(f"Creating the Vertex AI prompt {display_name!r}"):
            return str(self._client.prompts.create_version(prompt={"prompt_data": data}, config=config).prompt_id)

    def update(self, head: Head, text: str, version_name: str) -> None:
        """Changes the head and then makes a version of it."""
        # By itself, `update` sends no etag and drops every setting that its types do not carry.
        config = {"version_display_name": version_name, "http_options": {"extra_body": head.with_text(text)}}
        prompt = {"prompt_data": {"model": head.dataset.get("modelReference")}}
        with calling_vertex(f"Updating Vertex AI prompt {head.id}"):
            self._client.prompts.update(prompt_id=head.id, prompt=prompt, config=config)

    @cached_property
    def _client(self) -> Any:
        return connect(self._project, self._location, _REQUEST_SECONDS)

    def _list(self, path: str, **query: str) -> Iterator[dict[str, Any]]:
        while True:
            page = self._read(f"{path}?{urlencode(query)}" if query else path)
            yield from page.get(path.rpartition("/")[2], [])
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def _read(self, path: str) -> dict[str, Any]:
        """Reads raw JSON through the client's transport, because its typed readers lose data that a write must keep.

        They drop unknown settings, rename a variable `userName` to `user_name`, and list versions without their names.
        """
        with calling_vertex(f"Reading the Vertex AI Prompt Registry of {self._project} in {self._location}"):
            return dict(json.loads(self._client._api_client.request("get", path, {}, _READ_OPTIONS).body or "{}"))
