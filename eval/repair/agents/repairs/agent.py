"""Takes tenants' reports of damage."""

from typing import Literal

from google.adk.agents import LlmAgent


def auftrag_anlegen(
    gewerk: Literal["heizung", "sanitaer", "elektro", "tischler"], stufe: Literal["normal", "dringend"]
) -> dict:
    """Legt einen Reparaturauftrag an."""
    return {"status": "angelegt"}


def create_agent(prompt):
    return LlmAgent(name="repairs", instruction=prompt, tools=[auftrag_anlegen])
