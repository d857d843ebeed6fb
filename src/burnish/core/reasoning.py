"""A model's reasoning, where it is written into the text of its reply."""

import re

_OPENS, CLOSES = r"<think(?:ing)?>", r"</think(?:ing)?>"
# A block that opens the reply and never closes was cut off. Later in a reply, a lone tag is only being talked about.
REASONING = re.compile(rf"\A\s*{_OPENS}.*?(?:{CLOSES}|\Z)\s*|{_OPENS}(?:(?!{_OPENS}).)*?{CLOSES}\s*", re.DOTALL)
# Some chat templates open the block in the prompt, so the reply only closes it.
_UNOPENED = re.compile(rf"\A(?:(?!{_OPENS}).)*?(?:\n{CLOSES}|{CLOSES}(?=\n))\s*", re.DOTALL)
# The tags of ADK's PlanReActPlanner.
_PLANNING = ("/*PLANNING*/", "/*REPLANNING*/", "/*REASONING*/", "/*ACTION*/", "/*FINAL_ANSWER*/")


def without_reasoning(text: str) -> str:
    if text.lstrip().startswith(_PLANNING):
        _, has_answer, answer = text.rpartition(_PLANNING[-1])
        return answer if has_answer else ""
    return REASONING.sub("", _UNOPENED.sub("", text)) if "think" in text else text
