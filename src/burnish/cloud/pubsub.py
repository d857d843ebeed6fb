"""The messages between functions. They carry ids and numbers, and never what a user wrote."""

import functools
from typing import Annotated

from google.cloud.pubsub_v1 import PublisherClient
from pydantic import Base64Bytes, BaseModel, Field, StringConstraints

from burnish.cloud.calls import calling
from burnish.cloud.settings import Settings
from burnish.core.records import Stored, parse

_PUBLISH_SECONDS = 60

CycleId = Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z_-]{1,64}$")]


class TopicMessage(Stored):
    cycle_id: CycleId
    """In a message that asks for a look at a canary, this is the canary's id."""
    batch: int | None = Field(default=None, ge=0)
    version: int | None = None


class _Pushed(BaseModel):
    data: Base64Bytes


class _Envelope(BaseModel):
    message: _Pushed


def decode_push(body: bytes) -> TopicMessage:
    return parse(TopicMessage, parse(_Envelope, body, "Malformed push request").message.data, "Malformed message")


def publish(settings: Settings, topic: str, *messages: TopicMessage) -> None:
    """Returns once Pub/Sub holds them all."""
    path = PublisherClient.topic_path(settings.project_id, settings.name(topic))
    with calling(f"Publishing to {path}"):
        bodies = [message.model_dump_json(exclude_none=True).encode() for message in messages]
        for sent in [_publisher().publish(path, body) for body in bodies]:
            sent.result(_PUBLISH_SECONDS)


@functools.cache
def _publisher() -> PublisherClient:
    return PublisherClient()
