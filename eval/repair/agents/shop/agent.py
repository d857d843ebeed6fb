"""A shop's support assistant, with a long prompt."""

from typing import Literal

from google.adk.agents import LlmAgent

_ARTICLES = {
    "sleeping_bags": "Wash at 30 C with down soap. Tumble dry on low for 3 hours. Store loose in a cotton sack.",
    "jackets": "Wash at 40 C with no softener. Reproof with a spray after every 6 washes.",
    "tents": "Clean with a sponge and cold water. Air for 48 hours before storing.",
    "boots": "Wax leather every 8 weeks. Dry at room temperature, stuffed with newspaper.",
    "warranty": "After the 30-day return window, faults are covered by the warranty, which lasts 24 months.",
}


def read_article(topic: Literal["sleeping_bags", "jackets", "tents", "boots", "warranty"]) -> dict:
    """Reads an article of the help centre."""
    return {"article": _ARTICLES.get(topic, "There is no such article.")}


def start_return(order_number: str) -> dict:
    """Starts a return and emails the label."""
    return {"status": "started"}


def send_replacement(order_number: str) -> dict:
    """Sends a replacement at no charge."""
    return {"status": "sent"}


def create_agent(prompt):
    return LlmAgent(name="shop", instruction=prompt, tools=[read_article, start_return, send_replacement])
