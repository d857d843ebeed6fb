"""What is known of why a prompt fails: leads, and the cures that an experiment has confirmed."""

from typing import Literal

from pydantic import Field

from burnish.core.records import Record, StoredV2
from burnish.optimize.audit import Suspect
from burnish.optimize.changes import Change
from burnish.scoring.trial import Trial

MOST_FAILURES = 48
"""That a diagnosis examines."""

Kind = Literal["wrong_rule", "contradicted_by_tools", "conflict", "missing_rule", "not_the_prompt"]


class Lead(Record):
    """One fault, the failures that are put down to it, and the least change that should mend it."""

    changes: list[Change]
    case_ids: list[str]
    title: str = ""
    kind: Kind = "wrong_rule"
    conflicts_with: str | None = None
    guesses_a_figure: bool = False
    read_logs: bool = False
    """It comes from a model that had read users' conversations."""

    @property
    def is_tainted(self) -> bool:
        """A user may have steered its words. A sentence to delete is a value that code can check."""
        return self.read_logs and any(change.written for change in self.changes)

    @property
    def blamed(self) -> list[Change]:
        """A missing rule may be added by rewording a sentence that did no harm."""
        return [] if self.kind == "missing_rule" else [change for change in self.changes if change.start is not None]


class Cure(Lead):
    by_owner: bool
    """The owner's own cases or scorers failed most of those runs. A few could have passed by chance."""
    fixed_share: float = 1
    """Of the failures that were run again with its changes."""
    prompt_hash: str = ""
    trials: list[Trial] = Field(default_factory=list)
    """Those runs, which no later stage pays for again."""


class Diagnosis(StoredV2):
    suspects: list[Suspect] = Field(default_factory=list)
    cures: list[Cure] = Field(default_factory=list)
    leads: list[Lead] = Field(default_factory=list)
    """Those with too few failures to be worth an experiment."""
    refuted: list[tuple[Lead, str]] = Field(default_factory=list)
    """With why each was given up."""
    reruns: list[Trial] = Field(default_factory=list)
    """The unchanged prompt on the failures. Once a few have come back, the logged runs stand in for the rest."""
    withheld: dict[str, list[str]] = Field(default_factory=dict)
    """By the id of a failure with no cure: the tools that a changed prompt called, in runs that nothing could score."""

    @property
    def struck(self) -> list[str]:
        return [suspect.sentence for suspect in self.suspects if suspect.is_struck]

    @property
    def cured(self) -> set[str]:
        return {case_id for cure in self.cures for case_id in cure.case_ids}

    @property
    def explained(self) -> set[str]:
        return self.cured | {case_id for lead in self.leads if lead.changes for case_id in lead.case_ids}

    @property
    def withheld_tools(self) -> set[str]:
        return {name for names in self.withheld.values() for name in names}

    @property
    def changes(self) -> list[Change]:
        return [change for cure in self.cures for change in cure.changes]

    @property
    def blamed(self) -> list[str]:
        return [change.text for cure in self.cures for change in cure.blamed]
