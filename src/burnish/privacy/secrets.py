"""Secrets that their shape gives away: vendors' keys, private keys, and credentials in a URL or a header."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from burnish.privacy.placeholder import Detail

# Only the patterns of these detect-secrets plugins are used, because its scan may send a secret to the vendor.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
    "twilio": "TwilioKeyDetector",
}
_NOT_IN_THE_LIBRARY = (
    r"sk-(?=[\w-]*(?:[\dA-Z]|\w{20}))[\w-]{16}",
    r"(?:xai|pplx|nvapi)-(?=\w*\d)[A-Za-z\d]{24}",
    r"AIza[\w-]{30}",
    r"ya29\.[\w-]{20}",
    r"(?:github_pat|hf|npm|whsec|gsk|gh[pousr]|[rs]k_(?:test|live))_(?=\w*[\dA-Z])[A-Za-z\d]{16}",
)
_WORD_START = re.compile(r"(?a)(?:(?<![\w-])|(?<=\\[nrt]))(?=[\w.:/-]{19})\w")
_REST = re.compile(r"(?a)(?:[\w+-]|[./](?=[\w-]))*+=*")
# A pattern sees only this much, so that none can take quadratic time.
_WINDOW = 600
_PRIVATE_KEY = re.compile(
    r"-{4,5} ?BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
    r"(?:(?:[^-]|-(?!---))*+-{4,5} ?END [A-Z\d ]{0,50}-{4,5}|(?:(?:\s|\\[nr])*+[A-Za-z\d+/=]{16,}+)*+)"
)
_IN_CONTEXT = re.compile(
    r"://[^\s:/@]{0,200}+:(?P<url>[^\s/\"]{1,200})@(?=[\w\[])"
    r"|curl [^\n]{0,200}?(?<= )(?:-u|--user) [^\s:]{1,100}+:(?P<curl>[^\s\"'$][^\s\"']{0,200})"
    r"|(?:Bearer|bearer|Basic) (?=[\w.~+/-]{0,200}?(?:[\d=]|[a-z][A-Z]))"
    r"(?P<header>[\w~+/-](?:[\w~+/-]|\.(?=\w)){15,}+=*)"
    r"|[?&](?:key|sig|signature|X-Amz-Signature|X-Goog-Signature)=(?=[\w%+/-]{0,200}\d)(?P<query>[\w%+/=-]{16,}+)",
    re.ASCII,
)


@cache
def _vendor_keys() -> re.Pattern[str]:
    detectors = [getattr(import_module(f"detect_secrets.plugins.{name}"), kind) for name, kind in _DETECTORS.items()]
    patterns = [pattern.pattern for detector in detectors for pattern in detector.denylist]
    return re.compile("|".join([*patterns, *_NOT_IN_THE_LIBRARY]), re.ASCII)


def shaped_secrets(text: str) -> Iterator[Detail]:
    for match in _PRIVATE_KEY.finditer(text):
        yield Detail(*match.span(), "SECRET", re.sub(r"\s|\\[nr]", "", match[0]))
    for match in _IN_CONTEXT.finditer(text):
        place = str(match.lastgroup)
        yield Detail(*match.span(place), "SECRET", match[place])
    position = 0
    while word := _WORD_START.search(text, position):
        start, position = word.span()
        if (key := _vendor_keys().match(text, start, start + _WINDOW)) and (rest := _REST.match(text, key.end())):
            position = rest.end()
            yield Detail(start, position, "SECRET", text[start:position])
