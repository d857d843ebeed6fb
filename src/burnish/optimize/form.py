"""The form that any new prompt must have, whoever wrote it."""

from collections.abc import Collection

from burnish.core.candidate import has_marker
from burnish.core.passages import locked_sections
from burnish.template import variables


def faults_of_form(incumbent: str, candidate: str, max_characters: int, set_by_state: Collection[str]) -> list[str]:
    """What is wrong with one agent's new instruction. `set_by_state` has the variables that it may add."""
    faults = []
    if len(candidate) > max_characters:
        faults.append(f"It has {len(candidate)} characters, and max_prompt_characters is {max_characters}.")
    if has_marker(candidate):
        faults.append("It holds the marker of a sub-agent's or a tool's section.")
    old, new = variables(incumbent), variables(candidate)
    names = {name.rstrip("?") for name in new}
    faults += [f"It drops the template variable {{{name}}}." for name in sorted(old) if name.rstrip("?") not in names]
    # Burnish's renderer leaves such a variable alone, but an agent that is given the mirror file would raise.
    faults += [
        f"It adds the variable {{{name}}}, which no case's state sets."
        for name in sorted(new - old)
        if name not in set_by_state and not name.endswith("?")
    ]
    # An iterator, so that the sections must also keep their order and their number.
    remaining = (section.text for section in locked_sections(candidate))
    for section in locked_sections(incumbent):
        if section.text not in remaining:
            return [*faults, f"It changes the locked section that starts {section.text[:60]!r}."]
    return faults
