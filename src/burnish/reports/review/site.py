"""The review page's routes. One person uses it, so each request runs to its end before the next."""

from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl

from pydantic import Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from burnish.core.commands import Commands
from burnish.core.errors import BurnishError, ConflictError, InputError
from burnish.core.progress import log
from burnish.core.records import Record, parse
from burnish.reports.candidate import evidence_of
from burnish.reports.pages import gathering
from burnish.reports.pages.rendering import render
from burnish.reports.review.guard import RequestGuard
from burnish.reports.review.questions import Questionnaire
from burnish.reports.review.worklist import Worklist
from burnish.wiring.project import Project, current_user


class _DecisionForm(Record):
    verb: Literal["approve", "reject"]
    version: int
    """The one that the person saw, which may no longer be the one that waits."""
    reason: str = Field(default="", max_length=2000)


@dataclass(frozen=True)
class Site:
    project: Project | None
    worklist: Worklist
    questionnaire: Questionnaire
    guard: RequestGuard

    def app(self) -> Starlette:
        routes = [
            Route("/", self._home),
            Route("/label", self._next_session),
            Route("/label/{position:int}", self._session),
            Route("/label/{position:int}", self._label, methods=["POST"]),
            Route("/done", self._done),
            Route("/prompt", self._prompt),
            Route("/prompt", self._decide, methods=["POST"]),
        ]
        return Starlette(
            routes=[Mount(f"/{self.guard.token}", routes=routes)],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self.guard.dispatch)],
            exception_handlers={BurnishError: self._failure, OSError: self._failure},
        )

    @property
    def waiting(self) -> int | None:
        candidate = self.project.registry.state().candidate if self.project else None
        return candidate.version if candidate else None

    async def _home(self, request: Request) -> Response:
        return self._go("label" if self.waiting is None else "prompt")

    async def _next_session(self, request: Request) -> Response:
        return self._go(self._place_from(0))

    async def _session(self, request: Request) -> Response:
        position = self._position(request)
        session, label = self.worklist.session(position), self.worklist.label_at(position)
        return self._page(
            "label",
            position=position,
            session=session,
            questionnaire=self.questionnaire,
            answers=self.questionnaire.answers(label),
            skip=self._place_after(request),
        )

    async def _label(self, request: Request) -> Response:
        position = self._position(request)
        self.worklist.label(position, self.questionnaire.label(await _form(request), self.worklist.label_at(position)))
        return self._go(self._place_after(request))

    async def _done(self, request: Request) -> Response:
        return self._page("done")

    async def _prompt(self, request: Request) -> Response:
        if not (project := self.project):
            return self._page("prompt", run=None, history=None)
        canary = []
        if (number := self.waiting) is not None:
            canary = evidence_of(project.registry.load(number), project.registry, project.store).canary
        run = gathering.of_waiting(project, [f"Canary: {line}" for line in canary])
        return self._page("prompt", run=run, history=project.registry.history())

    async def _decide(self, request: Request) -> Response:
        form = parse(_DecisionForm, await _form(request), "The form")
        if not self.project:
            raise InputError("There is no config, so there is no prompt to decide on.")
        promoter = self.project.promoter
        (promoter.approve if form.verb == "approve" else promoter.reject)(form.version, current_user(), form.reason)
        done = "approved" if form.verb == "approve" else "rejected"
        log.info("Version %d was %s. Version %d is live.", form.version, done, self.project.registry.state().live)
        return self._go("prompt")

    async def _failure(self, request: Request, error: Exception) -> Response:
        status = 409 if isinstance(error, ConflictError) else 400 if isinstance(error, InputError) else 500
        # It asks the store nothing, since the store may be what failed.
        page = render("review_failure.html", error=str(error), root=f"/{self.guard.token}")
        return HTMLResponse(page, status)

    def _position(self, request: Request) -> int:
        position = int(request.path_params["position"])
        if position >= len(self.worklist) and not self.worklist.label_at(position):
            raise HTTPException(404)
        return position

    def _place_after(self, request: Request) -> str:
        """A session that was opened from the list of labels leads back to it."""
        return "done" if "listed" in request.query_params else self._place_from(self._position(request) + 1)

    def _place_from(self, position: int) -> str:
        found = self.worklist.next_from(position)
        return "done" if found is None else f"label/{found}"

    def _go(self, place: str) -> Response:
        return RedirectResponse(f"/{self.guard.token}/{place}", 303)

    def _page(self, name: str, **values: Any) -> Response:
        app_name = self.project.config.app_name if self.project else None
        shared = {"root": f"/{self.guard.token}", "worklist": self.worklist, "waiting": self.waiting, "tab": name}
        values["commands"] = self.project.commands if self.project else Commands()
        return HTMLResponse(render(f"review_{name}.html", **shared, **values, app_name=app_name))


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))
