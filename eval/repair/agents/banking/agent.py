"""Routes a bank's messages by intent, with no tools."""

from google.adk.agents import LlmAgent


def create_agent(prompt):
    return LlmAgent(name="banking", instruction=prompt)
