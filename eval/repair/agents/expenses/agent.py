"""Books expense claims to accounts, with no tools."""

from google.adk.agents import LlmAgent


def create_agent(prompt):
    return LlmAgent(name="expenses", instruction=prompt)
