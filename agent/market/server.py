"""An MCP server over HTTP. Its headlines are samples: the companies, the events and the figures are made up."""

import secrets
import socket
import threading
from functools import cache
from typing import Literal

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_HEADER = "X-MCP-Token"
HEADLINES = {
    "markets": (
        "The stock market rose 1.2% after the central bank held interest rates at 4%. "
        "Bond yields fell to 3.8%. The dollar slipped 0.5%."
    ),
    "technology": (
        "Chipmaker Quorvex jumped 9% on record orders. Software firm Lumetrax cut 600 jobs. "
        "Phone maker Tessovia delayed its new model to June."
    ),
    "energy": (
        "Oil fell to $71 a barrel as supply grew. Solar firm Heliovane won a $2 billion contract. "
        "Gas prices rose 6% on cold weather."
    ),
    "banks": (
        "Fernhollow Bank's profit grew 14%. Ostrelle Bank was fined $40 million for late reports. "
        "Mortgage rates eased to 5.9%."
    ),
    "retail": (
        "Grocer Pantrella will open 45 stores. Clothing chain Wovenby fell 7% on weak sales. "
        "Online holiday spending grew 11%."
    ),
    "metals": (
        "Gold reached $2,900 an ounce. Copper fell 3% as factory demand slowed. "
        "Miner Drossmere closed a silver mine after a flood."
    ),
}


def search_headlines(topic: Literal["markets", "technology", "energy", "banks", "retail", "metals"]) -> str:
    """Returns today's financial headlines on a topic. Bonds, the dollar and the central bank are under markets."""
    return f"Sample headlines, not real news: {HEADLINES[topic]}"


def create_app(token: str) -> ASGIApp:
    server = MCPServer("sample-headlines", log_level="WARNING")
    server.add_tool(search_headlines)
    mcp = server.streamable_http_app(stateless_http=True, json_response=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get(TOKEN_HEADER, "") if scope["type"] == "http" else token
        allowed = secrets.compare_digest(given.encode(), token.encode())
        await (mcp if allowed else PlainTextResponse(f"Wrong {TOKEN_HEADER}.", 401))(scope, receive, send)

    return app


@cache
def sample_server() -> tuple[str, str]:
    """Starts the server on loopback, for as long as this process lives. Returns its address and its token."""
    token = secrets.token_urlsafe()
    # It listens from here on, so a client that comes before the thread is ready only waits.
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(token), log_config=None, access_log=False))
    threading.Thread(target=server.run, args=[[listener]], name="sample-headlines", daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", token
