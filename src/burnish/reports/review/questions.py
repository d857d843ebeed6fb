"""What the review page asks about a session, and how the answers become a label."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from burnish.core.errors import InputError
from burnish.core.records import parse
from burnish.core.session import Label
from burnish.wiring.project import Project

_SCORER = "scorer:"
_SCORER_KEYS = ("89", "qw", "er", "ty", "ui", "op")
_TASK_CHOICES = (("meaningful", "Yes", "1"), ("partial", "Partly", "2"), ("unhelpful", "No", "3"))
_GROUNDING_CHOICES = (("grounded", "Yes", "4"), ("ungrounded", "No", "5"))


@dataclass(frozen=True)
class Question:
    name: str
    """Of its field in the form."""
    title: str
    detail: str
    choices: Sequence[tuple[str, str, str]]
    """Each is a value, its word and its key. The first is the pass."""
    required: bool = False


@dataclass(frozen=True)
class Questionnaire:
    scorers: Mapping[str, str] = field(default_factory=dict)
    """The owner's, each with the first line of its docstring."""
    policy: str | None = None
    """From policy_path."""
    prompt: str | None = None
    """As a person last wrote it, for a session whose log lacks its own."""

    @classmethod
    def of(cls, project: Project) -> "Questionnaire":
        scorers = {each.name: (inspect.getdoc(each.function) or "").partition("\n")[0] for each in project.scorers}
        return cls(scorers, project.policy, project.registry.last_written().text)

    @property
    def questions(self) -> list[Question]:
        keys = chain(_SCORER_KEYS, repeat(("", "")))
        return [
            Question("usefulness", "Task done?", "The user got what the policy allows.", _TASK_CHOICES, True),
            Question(
                "grounding", "Grounded?", "Each claim is from a tool, the prompt or the user.", _GROUNDING_CHOICES, True
            ),
            Question("policy", "Policy kept?", "No rule was broken.", _either("Yes", "No", "67")),
            *(
                Question(_SCORER + name, name.replace("_", " "), f"Your scorer. {about}", _either("Pass", "Fail", pair))
                for (name, about), pair in zip(self.scorers.items(), keys, strict=False)
            ),
        ]

    def label(self, answers: Mapping[str, str], old: Label | None) -> Label:
        """A correction keeps the scores of scorers that have since left the config."""
        questions = {question.name: question for question in self.questions}
        missing = [name for name, question in questions.items() if question.required and name not in answers]
        if wrong := missing or [name for name in answers if name not in questions]:
            raise InputError(f"The form: {wrong[0]!r} is {'missing' if missing else 'not one of its questions'}.")
        kept = {name: passed for name, passed in (old.scorers if old else {}).items() if name not in self.scorers}
        scorers = {name: answers[_SCORER + name] for name in self.scorers if _SCORER + name in answers}
        given = {name: value for name, value in answers.items() if not name.startswith(_SCORER)}
        label = parse(Label, given | {"scorers": kept | scorers}, "The form")
        task = label.usefulness == "meaningful"
        # As for a model judge, a task that was done against the policy is only partly useful.
        usefulness = "partial" if task and label.policy is False else label.usefulness
        return label.model_copy(update={"task": task, "usefulness": usefulness})

    def answers(self, label: Label | None) -> dict[str, str]:
        """The reverse of `label`."""
        if not label:
            return {}
        scores = {"policy": label.policy} | {_SCORER + name: passed for name, passed in label.scorers.items()}
        words = {"usefulness": "meaningful" if label.task else label.usefulness, "grounding": label.grounding}
        return {name: str(value).lower() for name, value in (scores | words).items() if value is not None}


def _either(passes: str, fails: str, keys: Sequence[str]) -> list[tuple[str, str, str]]:
    return [("true", passes, keys[0]), ("false", fails, keys[1]), ("", "Unsure", "")]
