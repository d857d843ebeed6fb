"""What is known of why a prompt fails: leads, and the cures that an experiment has confirmed."""

from pydantic import Field

from burnish.core.records import Record, StoredV2
from burnish.optimize.audit import Suspect
from burnish.optimize.changes import Change
from burnish.scoring.problems import Kind
from burnish.scoring.trial import Trial

MOST_FAILURES = 48
"""The most failures that a diagnosis examines."""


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
        """Whether a user may have steered its words. A pure deletion is safe, since code can check the sentence."""
        return self.read_logs and any(change.written for change in self.changes)

    @property
    def blamed(self) -> list[Change]:
        """The sentences at fault. A missing rule blames none, even if it is added by rewording one."""
        return [] if self.kind == "missing_rule" else [change for change in self.changes if change.start is not None]


class Cure(Lead):
    by_owner: bool
    """Whether the owner's cases or scorers had failed most of the runs that it cured."""
    fixed_share: float = 1
    """The share that passed, of the failures that were run again with its changes."""
    prompt_hash: str = ""
    trials: list[Trial] = Field(default_factory=list)
    """The runs with its changes. Later stages reuse them."""


class Diagnosis(StoredV2):
    suspects: list[Suspect] = Field(default_factory=list)
    cures: list[Cure] = Field(default_factory=list)
    leads: list[Lead] = Field(default_factory=list)
    """The leads that were not tested, as when they have too few failures to be worth an experiment."""
    refuted: list[tuple[Lead, str]] = Field(default_factory=list)
    """The leads that were given up, each with the reason."""
    reruns: list[Trial] = Field(default_factory=list)
    """The unchanged prompt's runs of the failures. Once a few have failed again, logged runs stand in for the rest."""
    withheld: dict[str, list[str]] = Field(default_factory=dict)
    """For each uncured failure's id, the withheld tools that left a changed prompt's runs unscored."""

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
