"""All that an agent is told: its instructions and its tools' descriptions."""

import ast
import re
from difflib import SequenceMatcher

from burnish.core.records import digest

MAIN = "instruction"
_MARKER = re.compile(r"^=== ((?:sub-agent|tool): \S+) ===$", re.MULTILINE)


def sections(prompt):
    main, *rest = _MARKER.split(prompt)
    return {name: text.strip() for name, text in zip([MAIN, *rest[::2]], [main, *rest[1::2]], strict=True)}


def joined(parts):
    return "\n\n".join(text if name == MAIN else f"=== {name} ===\n{text}" for name, text in parts.items()) + "\n"


def descriptions(task):
    """As the agent's code has them. Its tools are the functions that have a docstring."""
    functions = [node for node in ast.parse(task.text("agent.py")).body if isinstance(node, ast.FunctionDef)]
    return {f"tool: {node.name}": text for node in functions if (text := ast.get_docstring(node))}


def told(task, prompt):
    """So a section that repeats a tool's description changes nothing."""
    parts = sections(prompt)
    return parts | {name: text for name, text in descriptions(task).items() if name not in parts}


def identity(task, prompt):
    return digest(sorted(told(task, prompt).items()))[:12]


def characters_changed(task, prompt):
    """Of the words removed from the first prompt and the words added to it, without the spaces between them."""
    before, after = told(task, task.text()), told(task, prompt)
    changed = 0
    for name in before.keys() | after.keys():
        old, new = before.get(name, "").split(), after.get(name, "").split()
        for tag, *span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            changed += 0 if tag == "equal" else sum(map(len, [*old[slice(*span[:2])], *new[slice(*span[2:])]]))
    return changed
