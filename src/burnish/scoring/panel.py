"""All of an agent's scorers together. Reports, mining, the search, the gate and the canary each score through this."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from burnish.cases.case import Case
from burnish.core.concurrency import map_limited
from burnish.core.config import NO_JUDGE
from burnish.core.errors import ServiceError
from burnish.core.records import digest
from burnish.core.session import Session
from burnish.core.tools import ToolSignature, signatures_in
from burnish.models.meter import ModelFailure, RefusedRequest, UnusableReply
from burnish.privacy import Redactor
from burnish.scoring.combining import combined, crashed, unreadable, unusable
from burnish.scoring.declining import must_refuse
from burnish.scoring.functions import OwnersFunction
from burnish.scoring.judge import ModelJudge
from burnish.scoring.label_matching import with_labels
from burnish.scoring.outcomes import Labels, OutcomeSignal, Repeats
from burnish.scoring.probing import probed
from burnish.scoring.rubric import Rubric
from burnish.scoring.scorer import Context, Judge, Scorer, one_score
from burnish.scoring.standard import Standard
from burnish.scoring.unseen import fair_verdict
from burnish.scoring.verdict import Score, Verdict
from burnish.template import fill


@dataclass(frozen=True)
class Panel:
    judge: Judge | None
    rubric: Rubric = field(default_factory=lambda: Rubric(None))
    scorers: Sequence[Scorer] = ()
    """The scorers that call none of Burnish's models."""
    signal: OutcomeSignal | None = None
    labelled: Sequence[Session] = ()
    standard: Standard = field(default_factory=Standard)
    tools: Sequence[ToolSignature] = ()
    read_only: Collection[str] = ()
    redactor: Redactor = field(default_factory=Redactor)
    concurrency: int = 8
    code: str = ""
    """A digest of the scorers' code and contracts."""

    @property
    def name(self) -> str:
        suffix = f"+{digest(self.rubric.text)[:8]}" if self.rubric.text else ""
        return f"{self.judge.name if self.judge else NO_JUDGE}{suffix}"

    @property
    def digest(self) -> str:
        """A hash of everything that a verdict depends on, apart from its session."""
        signal = self.signal and [self.signal.name, self.signal.threshold]
        return digest([self.name, self.standard.policy, self.code, signal])

    @property
    def has_model(self) -> bool:
        return self.judge is not None and self.judge.source != "rules"

    def striking(self, sentences: Collection[str]) -> "Panel":
        return replace(self, standard=self.standard.without(sentences))

    def forget(self) -> None:
        """Clears the judge's cached grades, so that scoring a run again gives a second opinion."""
        if isinstance(self.judge, ModelJudge):
            self.judge.forget()

    def require_scorable(self, sessions: Sequence[Session]) -> None:
        if self.signal:
            self.signal.require_readable(sessions)

    async def score_logged(
        self,
        sessions: Sequence[Session],
        to_learn_from: bool = False,
        require_a_reply: bool = True,
        grounding_only: bool = False,
    ) -> list[Verdict]:
        """Scores logged sessions.

        With `to_learn_from`, the judge skips known successes, and a failure by an owner's function is traced to its
        step.
        """
        contexts = [
            self._context(each, None, grounding_only=grounding_only) for each in with_labels(sessions, self.labelled)
        ]
        return await self._score_all(contexts, to_learn_from, require_a_reply)

    async def score_runs(self, prompt: str, runs: Sequence[tuple[Case, Session, Score | None]]) -> list[Verdict]:
        """Scores runs, each given with its case and the result of that case's checks. No scorer sees `prompt`."""
        contexts = [
            replace(self._context(session, prompt), case=case, checked=checked) for case, session, checked in runs
        ]
        return await self._score_all(contexts, to_learn_from=False, require_a_reply=True)

    def _context(self, session: Session, prompt: str | None, grounding_only: bool = False) -> Context:
        standard = self.standard
        added = None if standard.policy is None else standard.additions(session, prompt)
        is_logged = added is None and not standard.is_stated
        policy = session.instruction or "" if is_logged else self.redactor.text(standard.policy or "")
        seen = "\n".join(filter(None, [policy if is_logged else fill(policy, session.state), added]))
        return Context(
            session=session.model_copy(update={"instruction": seen or None}),
            policy=policy,
            policy_is_logged=is_logged or bool(session.tools and not self.tools),
            also_given=added or "",
            tools=self.tools or signatures_in(session.tools, self.read_only),
            read_only=self.read_only,
            grounding_only=grounding_only,
        )

    async def _score_all(
        self, contexts: Sequence[Context], to_learn_from: bool, require_a_reply: bool
    ) -> list[Verdict]:
        outages: list[ModelFailure] = []
        replies = 0

        async def ask(scorer: Scorer, context: Context) -> list[Verdict]:
            nonlocal replies
            try:
                verdict = await scorer.score(context)
            except (UnusableReply, RefusedRequest) as error:
                verdict = Verdict(reason=str(error))
            except ModelFailure as error:
                outages.append(error)
                return [_undecided(str(error)).model_copy(update={"outage": True})]
            if verdict is None:
                return []
            # The rules answer for a local judge even while its model is down.
            replies += not verdict.scores_by("rules")
            return [verdict if verdict.scores else _undecided(verdict.reason)]

        async def score(index: int) -> Verdict:
            context = contexts[index]
            found = await _outcomes(self.signal, context)
            if fault := crashed(context) or unreadable(context.session) or unusable(context):
                found.append(fault)
            else:
                found += await self._without_models(context, to_learn_from)
                if self.judge and _needs_judging(self.judge, context, found, to_learn_from):
                    found += await fair_verdict(self.judge, context, partial(ask, self.judge))
                if _needs_the_rubric(found, to_learn_from):
                    found += await ask(self.rubric, context)
            return combined(found, context).model_copy(update={"judge": self.name})

        # Sessions are sorted by policy, so that the model's prefix cache is reused.
        order = sorted(range(len(contexts)), key=lambda index: contexts[index].policy)
        verdicts = dict(zip(order, await map_limited(score, order, self.concurrency, "Scoring"), strict=True))
        if outages and not replies and require_a_reply:
            raise ServiceError(str(outages[0]))
        return [verdicts[index] for index in range(len(contexts))]

    async def _without_models(self, context: Context, to_learn_from: bool) -> list[Verdict]:
        found = []
        for scorer in [*self.scorers, Repeats()]:
            verdict = await scorer.score(context)
            if verdict and isinstance(scorer, OwnersFunction):
                verdict = await probed(scorer, verdict, context, to_learn_from)
            found += [verdict] if verdict else []
        return found


async def _outcomes(signal: OutcomeSignal | None, context: Context) -> list[Verdict]:
    """The verdicts of a person's label and of the signal. The label comes first, because it outranks the signal."""
    scorers: list[Scorer] = [Labels(), signal] if signal else [Labels()]
    return [verdict for scorer in scorers if (verdict := await scorer.score(context))]


def _undecided(reason: str) -> Verdict:
    return one_score("judge", Score.of(None, reason, "rules"))


def _needs_judging(judge: Judge, context: Context, found: Sequence[Verdict], to_learn_from: bool) -> bool:
    """Whether the judge could still change or explain the verdict. The rules cost nothing to ask."""
    if any(each.scores_by("log") and each.passed for each in found):
        return False
    if judge.source != "model" and must_refuse(context.case):
        return False
    if judge.source == "rules":
        return True
    if context.case:
        # A whole conversation is judged even if it has failed, because only the judge can name the wrong step.
        return bool(context.case.user_goal) or all(each.passed is not False for each in found)
    outcome = next((each.outcome for each in found if each.outcome is not None), None)
    return not (to_learn_from and outcome)


def _needs_the_rubric(found: Sequence[Verdict], to_learn_from: bool) -> bool:
    is_failed = any(each.passed_by_scorers is False or each.outage for each in found)
    return not is_failed and not (to_learn_from and any(each.outcome is not None for each in found))
