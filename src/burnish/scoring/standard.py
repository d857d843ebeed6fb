"""The standard that scorers hold an agent to. It is the owner's, and never the prompt under test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from burnish.core.passages import sentence_passages, without, wording
from burnish.core.session import Session
from burnish.core.text import flatten, sentences
from burnish.privacy import masked
from burnish.template import fill


@dataclass(frozen=True)
class Standard:
    policy: str | None = None
    """None if each session is held to the prompt that it was logged with."""
    is_stated: bool = False
    """The policy comes from policy_path, and is not an earlier prompt."""
    prompts: Sequence[str] = ()
    """The prompts that may have served a logged session."""

    def without(self, struck: Collection[str]) -> "Standard":
        """The standard without these sentences, whatever their case and spacing."""
        if not (self.policy and struck):
            return self
        unwanted = set(map(wording, struck))
        found = [passage for passage in sentence_passages(self.policy) if wording(passage.text) in unwanted]
        return replace(self, policy=without(self.policy, found))

    def additions(self, session: Session, prompt: str | None = None) -> str | None:
        """What a framework or a callback added to the prompt that served a session. None if that prompt is unknown.

        `prompt` is given when Burnish made the run.
        """
        state = session.state | {key: value for turn in session.turns for key, value in turn.state.items()}
        texts = self.prompts if prompt is None else [prompt]
        known = frozenset(fill(text, values) for text in texts for values in (session.state, state))
        return _additions(session.instruction or "", known, prompt is not None)


@lru_cache(maxsize=256)
def _additions(instruction: str, prompts: frozenset[str], is_known: bool) -> str | None:
    if instruction and not is_known and not any(_is_mostly_in(each, _plain(instruction)) for each in prompts):
        return None
    known = list(map(_plain, prompts))
    # A factory may put words of its own on the same line as the prompt's first or last sentence.
    ends = {_plain(each) for prompt in prompts for each in [*sentences(prompt)[:1], *sentences(prompt)[-1:]]}

    def is_from_a_prompt(sentence: str) -> bool:
        return any(sentence in text for text in known) or any(end in sentence for end in ends)

    return "\n".join(each for each in sentences(instruction) if not is_from_a_prompt(_plain(each)))


def dropped_sentences(old: str, new: str) -> list[str]:
    """The sentences of `old` that `new` deletes or rewords."""
    kept = {wording(passage.text) for passage in sentence_passages(new)}
    dropped = (passage.text for passage in sentence_passages(old) if wording(passage.text) not in kept)
    return list(dict.fromkeys(dropped))


def _plain(text: str) -> str:
    return flatten(masked(text))


def _is_mostly_in(prompt: str, seen: str) -> bool:
    found = [_plain(sentence) in seen for sentence in sentences(prompt)]
    return 2 * sum(found) > len(found)
