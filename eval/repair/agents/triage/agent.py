"""Sorts support messages into queues, with no tools."""

from google.adk.agents import LlmAgent


def create_agent(prompt):
    return LlmAgent(name="triage", instruction=prompt)
