"""A router with one tool for each of ten banking77 intents. A run is one model call."""

from google.adk.agents import LlmAgent
from google.genai import types

QUEUES = {
    "pending_transfer": "A transfer is still pending.",
    "failed_transfer": "A transfer failed.",
    "declined_transfer": "A transfer was declined.",
    "transfer_timing": "How long transfers take.",
    "transfer_not_received_by_recipient": "The recipient has not received a transfer.",
    "balance_not_updated_after_bank_transfer": "The balance has not updated after a transfer.",
    "beneficiary_not_allowed": "A beneficiary is not allowed.",
    "cancel_transfer": "The customer wants to cancel a transfer.",
    "transfer_fee_charged": "A fee was charged for a transfer.",
    "transfer_into_account": "How to transfer money into the account.",
}


def _tool(name, description):
    def route(tool_context):
        tool_context.state["temp:queue"] = name
        tool_context.actions.skip_summarization = True
        return "Routed."

    route.__name__, route.__doc__ = name, description
    return route


def _name_the_queue(callback_context):
    """It names one queue, so that calling several tools gains nothing."""
    queue = callback_context.state.get("temp:queue")
    return types.ModelContent(f"Sent to {queue}.") if queue else None


def create_agent(prompt):
    tools = [_tool(name, description) for name, description in QUEUES.items()]
    # As a router usually is, the model is made to call a tool. Otherwise the task would measure only whether it does.
    forced = types.ToolConfig(function_calling_config=types.FunctionCallingConfig(mode="ANY"))
    return LlmAgent(
        name="router",
        instruction=prompt,
        tools=tools,
        generate_content_config=types.GenerateContentConfig(tool_config=forced),
        after_agent_callback=_name_the_queue,
    )
