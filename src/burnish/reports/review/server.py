"""Serving the review page, on this machine's loopback address only."""

import contextlib
import os
import socket

import uvicorn

from burnish.core.errors import InputError
from burnish.reports.review.guard import LOOPBACK
from burnish.reports.review.site import Site


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise InputError(f"Port {port}: {os.strerror(error.errno or 0)}. Leave out --port for a free one.") from error


def server_of(site: Site) -> uvicorn.Server:
    # The access log would hold the token.
    config = uvicorn.Config(
        site.app(), log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(config)


def serve_until_interrupted(site: Site, listener: socket.socket) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        server_of(site).run([listener])
