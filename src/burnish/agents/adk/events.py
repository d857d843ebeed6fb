"""What the user of an ADK agent sees of a run's events."""

import re
from collections.abc import Collection

from google.adk.events import Event
from google.adk.flows.llm_flows.core._model_call import NO_CONTENT_ERROR_CODE
from google.adk.models.llm_response import LlmResponse

from burnish.agents.recorder import Recorder
from burnish.cases.steps import is_replayed
from burnish.core.reasoning import without_reasoning
from burnish.core.records import plain
from burnish.core.session import Attachment, ToolCall
from burnish.core.text import flatten, leaves
from burnish.logs.adk_parts import NODE, attachments
from burnish.logs.pauses import outcome, shown_result
from burnish.models.calls import stop_reason, token_counts, visible_text
from burnish.models.traits import CLOCK_CORRECTION

_IS_DOWN = re.compile(r"429|5\d\d|RESOURCE_EXHAUSTED|UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED")


def report_reply(recorder: Recorder, model: str, response: LlmResponse) -> None:
    """Records a reply, or an outage if the client returned one as a reply with an error code."""
    if _IS_DOWN.fullmatch(response.error_code or ""):
        recorder.model_failed(model, ConnectionError(f"{response.error_code} {response.error_message or ''}"))
    elif not recorder.error:
        correction = (response.custom_metadata or {}).get(CLOCK_CORRECTION, 0)
        recorder.replied(model, token_counts(response), stop_reason(response), correction, response.model_version)


class Display:
    def __init__(self, recorder: Recorder, root: str, message: str, generated: Collection[Attachment]) -> None:
        """`generated` grows to hold the files that a model made."""
        self._recorder = recorder
        self._root = root
        self._message = message
        self._generated = generated
        self._result: str | None = None

    def show(self, event: Event) -> None:
        recorder, actions = self._recorder, event.actions
        if event.partial:
            return
        recorder.state |= {key: plain(value) for key, value in actions.state_delta.items() if is_replayed(key)}
        if recorder.ended:
            return
        recorder.files += self._files(event)
        if responses := event.get_function_responses():
            calls = [ToolCall(name=each.name or "", **outcome(plain(each.response))) for each in responses]
            self._result = shown_result(calls) if actions.skip_summarization and not actions.escalate else None
        elif event.content or event.error_code:
            # A callback may have put a whole reply in the place of one that was blocked.
            recorder.stopped = None if event.error_code == NO_CONTENT_ERROR_CODE else stop_reason(event)
            self._result = None
        elif event.output is not None:
            node = ToolCall(name=NODE, built_in=True, **outcome(plain(event.output)))
            said = flatten("\n".join([self._message, *recorder.answers]))
            # A node that only passes on what was said has found nothing.
            if any(flatten(leaf) not in said for leaf in leaves(node.result)):
                recorder.ran(node)
            self._result = shown_result([node])
        if event.is_final_response() and not leads_to_a_call(event):
            text = without_reasoning(visible_text(event.content))
            recorder.answered(text, None if event.author == self._root else event.author)

    def close(self) -> None:
        """If a tool or a graph node ended the turn and no agent spoke, records its result as the answer."""
        if self._result and not self._recorder.answers:
            self._recorder.answered(self._result)

    def _files(self, event: Event) -> list[Attachment]:
        """The files that an event sends. Only a model's own keep their content: others may hold unredactable data."""
        sent = zip(attachments(event.content, keep=True), attachments(event.content), strict=True)
        # The user's own uploads are saved by an event with no content.
        saved = event.actions.artifact_delta if event.content else ()
        named = [*saved, *(widget.id for widget in event.actions.render_ui_widgets or ())]
        return [
            *(whole if whole in self._generated else bare for whole, bare in sent),
            *(Attachment(name=n) for n in named),
        ]


def leads_to_a_call(event: Event) -> bool:
    """Whether the event makes a call or has code to run. ADK marks some of those as final responses."""
    parts = (event.content and event.content.parts) or []
    return bool(event.get_function_calls() or (parts and parts[-1].executable_code))
