"""A conversation as Pydantic AI's messages, and a run's output as its answer."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import messages

from burnish.agents.pydantic_ai.capability import as_made
from burnish.agents.recorder import Recorder, is_replayable, result_of
from burnish.cases.attachments import bytes_of
from burnish.core.reasoning import without_reasoning
from burnish.core.records import canonical_json
from burnish.core.session import Attachment, Turn

_LINKS: dict[str, Any] = {"image": messages.ImageUrl, "audio": messages.AudioUrl, "video": messages.VideoUrl}


def asking(text: str, attachments: Sequence[Attachment]) -> str | list[messages.UserContent]:
    return [*filter(None, [text]), *map(_file, attachments)] if attachments else text or " "


def replay(turns: Sequence[Turn]) -> list[messages.ModelMessage]:
    """Earlier turns as the model saw them, tool results included: a follow-up may rest on them."""
    history: list[messages.ModelMessage] = []
    for turn in turns:
        history.append(messages.ModelRequest([messages.UserPromptPart(asking(turn.user, turn.attachments))]))
        for call in filter(is_replayable, turn.tool_calls):
            asked = as_made(call)
            given = messages.ToolReturnPart(call.name, result_of(call), asked.tool_calls[0].tool_call_id)
            history += [asked, messages.ModelRequest([given])]
        files = [messages.FilePart(_file(each)) for each in turn.answer_attachments if each.data]
        if parts := [*([messages.TextPart(turn.answer)] if turn.answer else []), *files]:
            history.append(messages.ModelResponse(parts))  # type: ignore[arg-type]
    return history


def report_output(output: Any, generated: Sequence[messages.BinaryContent], recorder: Recorder) -> None:
    """Records the answer. Only a model's own file keeps its content: another may hold unredactable data."""
    recorder.files += [Attachment(mime_type=each.media_type, data=each.base64) for each in generated]
    if not isinstance(output, messages.BinaryContent):
        recorder.answered(without_reasoning(output) if isinstance(output, str) else canonical_json(output))
    elif all(output.data != each.data for each in generated):
        recorder.files.append(Attachment(mime_type=output.media_type))


def _file(attachment: Attachment) -> Any:
    kind = attachment.mime_type or ""
    if attachment.data:
        return messages.BinaryContent.narrow_type(messages.BinaryContent(bytes_of(attachment), media_type=kind))
    return _LINKS.get(kind.partition("/")[0], messages.DocumentUrl)(attachment.uri, media_type=kind or None)
