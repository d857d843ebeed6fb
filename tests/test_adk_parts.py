import base64

import pytest
from google.genai import types

from burnish.core.session import Attachment
from burnish.logs.adk_parts import attachments, built_in_calls, with_results_joined

FORMS = {
    "object": lambda value: value,
    "snake case": lambda value: value.model_dump(mode="json"),
    "camel case": lambda value: value.model_dump(mode="json", by_alias=True, exclude_none=True),
}
PIXELS = b"\xff\xfe\xfd\xfb?"


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def content(*parts):
    return types.Content(role="model", parts=[types.Part(**part) for part in parts])


def test_a_files_bytes_and_address_are_kept_only_when_asked(form):
    message = form(
        content(
            {"inline_data": {"data": PIXELS, "mime_type": "image/png", "display_name": "ticket.png"}},
            {"file_data": {"file_uri": "gs://desk/terms.pdf", "mime_type": "application/pdf"}},
            {"inline_data": {"data": PIXELS, "mime_type": "image/png"}, "thought": True},
        )
    )
    assert attachments(message) == [
        Attachment(mime_type="image/png", name="ticket.png"),
        Attachment(mime_type="application/pdf"),
    ]
    image, terms = attachments(message, keep=True)
    assert (base64.b64decode(image.data, validate=True), terms.uri) == (PIXELS, "gs://desk/terms.pdf")


def test_a_searchs_evidence_is_its_passages_or_what_the_provider_found_a_page_to_support(form):
    grounding = types.GroundingMetadata(
        web_search_queries=["fares"],
        grounding_chunks=[
            {"retrieved_context": {"title": "Handbook", "text": "Bicycles cost 7 euros."}},
            {"web": {"title": "Ferries"}},
        ],
        grounding_supports=[
            {"grounding_chunk_indices": [0], "segment": {"text": "Bicycles cost 9 euros."}},
            {"grounding_chunk_indices": [1], "segment": {"text": "Dogs are free."}},
        ],
    )
    (call,) = built_in_calls(None, form(grounding))
    assert (call.built_in, call.args) == (True, {"queries": ["fares"]})
    assert call.result == [
        {"title": "Handbook", "text": "Bicycles cost 7 euros."},
        {"title": "Ferries", "supports": ["Dogs are free."]},
    ]


def test_a_search_that_lost_its_findings_has_no_result_and_empty_metadata_is_no_search(form):
    (call,) = built_in_calls(None, form(types.GroundingMetadata(web_search_queries=["fares"])))
    assert (call.result, call.error) == (None, None)
    assert built_in_calls(form(content({"text": "Hello."})), form(types.GroundingMetadata())) == []


def test_code_is_joined_to_its_result_within_a_reply_and_across_two(form):
    code = {"executable_code": {"code": "print(6 * 7)", "language": "PYTHON"}}
    ran = {"code_execution_result": {"outcome": "OUTCOME_OK", "output": "42"}}
    failed = {"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "NameError"}}
    first, second = built_in_calls(form(content(code, failed, code, ran)))
    assert (first.error, second.error, second.result) == ("OUTCOME_FAILED: NameError", None, "42")
    apart = [*built_in_calls(form(content(code))), *built_in_calls(form(content(ran)))]
    assert with_results_joined(apart) == [second]


def test_a_tool_that_the_provider_ran_is_a_built_in_call(form):
    message = content(
        {"tool_call": {"tool_type": "URL_CONTEXT", "args": {"urls": ["https://example.com"]}}},
        {"tool_response": {"tool_type": "URL_CONTEXT", "response": {"pageText": "Closed today."}}},
    )
    (call,) = built_in_calls(form(message))
    assert (call.name, call.result, call.built_in) == ("url_context", {"pageText": "Closed today."}, True)
