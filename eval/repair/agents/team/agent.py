"""A front desk with two sub-agents, whose instructions are sections of the prompt."""

from typing import Literal

from google.adk.agents import LlmAgent


def hand_to_staff() -> dict:
    """Passes the conversation to a person."""
    return {"status": "queued"}


def order_item(
    item: Literal["monitor", "keyboard", "mouse", "headset", "webcam", "dock"], deliver_to: Literal["office", "home"]
) -> dict:
    """Orders an accessory."""
    return {"status": "ordered"}


def grant_licence(product: Literal["figma", "tableau", "miro", "jira"], seat: Literal["viewer", "editor"]) -> dict:
    """Grants a software licence."""
    return {"status": "granted"}


def create_agent(prompt):
    final = {"disallow_transfer_to_parent": True, "disallow_transfer_to_peers": True}
    equipment = LlmAgent(name="equipment", description="Orders computer accessories.", tools=[order_item], **final)
    software = LlmAgent(name="software", description="Grants software licences.", tools=[grant_licence], **final)
    return LlmAgent(name="team", instruction=prompt, tools=[hand_to_staff], sub_agents=[equipment, software])
