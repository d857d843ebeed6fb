"""Extracts the JSON from a model's reply, without its reasoning or the words around it."""

import json
import re

from burnish.core.reasoning import CLOSES, REASONING

_LANDMARK = re.compile(rf'(?P<object>\{{\s*["}}])|(?P<closes>{CLOSES})|{REASONING.pattern}', re.DOTALL)


def sole_object(text: str) -> str | None:
    """The one JSON object in a reply, outside its reasoning. A tag inside the object's strings is kept.

    None if there are two that differ, or a broken one: the other may be quoted from the text under judgement.
    """
    objects: list[tuple[object, str]] = []
    is_broken, position = False, 0
    while found := _LANDMARK.search(text, position):
        position = found.end()
        if found["closes"]:
            objects, is_broken = [], False
        elif found["object"]:
            try:
                value, position = json.JSONDecoder().raw_decode(text, found.start())
                objects.append((value, text[found.start() : position]))
            except json.JSONDecodeError as error:
                is_broken, position = True, max(position, error.pos)
                # The scan goes on only if a real closing tag follows. One that the broken object quotes does not count.
                if not re.search(rf"\n{CLOSES}|{CLOSES}\n", text[position:]):
                    return None
            except (ValueError, RecursionError):
                return None
    if is_broken or not objects or any(value != objects[0][0] for value, _ in objects):
        return None
    return objects[0][1]
