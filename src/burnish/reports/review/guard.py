"""What keeps other web pages, and other people on this machine, from using the review page."""

import secrets
from dataclasses import dataclass, field

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from burnish.reports.pages.rendering import policy

LOOPBACK = "127.0.0.1"
_MAX_BODY_BYTES = 64 * 1024


@dataclass(frozen=True)
class RequestGuard:
    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    """It is in the path. A cookie would also go to every other port of this host."""

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/{self.token}/"

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._refusal(request) or await call_next(request)
        response.headers.update(
            {
                "Content-Security-Policy": f"{policy(interactive=True)}; frame-ancestors 'none'",
                "X-Frame-Options": "DENY",
                "X-Content-Type-Options": "nosniff",
                "Cross-Origin-Opener-Policy": "same-origin",
                "Cross-Origin-Resource-Policy": "same-origin",
                # With no-referrer, a browser sends the page's own forms with the origin "null".
                "Referrer-Policy": "same-origin",
                "Cache-Control": "no-store",
            }
        )
        return response

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        # Another name for this address is how DNS rebinding gets in.
        is_ours = host in (f"{LOOPBACK}:{self.port}", f"localhost:{self.port}")
        if not is_ours or not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return PlainTextResponse("Open the link that `burnish review` printed.", 403)
        only_reads = request.method in ("GET", "HEAD")
        if origin != f"http://{host}" and (origin or not only_reads):
            return PlainTextResponse("Only the review page itself may send this.", 403)
        length = request.headers.get("content-length", "")
        if not only_reads and not (length.isdecimal() and int(length) <= _MAX_BODY_BYTES):
            return PlainTextResponse(f"A form must state its length, which is {_MAX_BODY_BYTES} bytes at most.", 413)
        return None
