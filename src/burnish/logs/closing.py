"""Telling a user who is leaving from one who is still waiting for an answer."""

import regex

from burnish.core.session import Turn
from burnish.core.text import fold, words

_LEAVING = regex.compile(
    r"\b(?:thanks?|thx|ty|cheers|(?:good ?)?bye|appreciate|that(?:'s| is| will be) all|danke|dank|tschüss|merci"
    r"|au revoir|gracias|adiós|grazie|obrigad[oa]|bedankt|tack|takk|tak|kiitos|dziękuję|спасибо|дякую|teşekkür\w*"
    r"|terima kasih|cảm ơn)\b|ありがとう|どうも|谢谢|謝謝|再见|감사|고마워|شكر|धन्यवाद|תודה|ขอบคุณ|[👍🙏]"
)
# "Yes, go ahead, thanks" and "Thanks, now cancel it" each ask for more.
_GOING_ON = regex.compile(
    r"[?？؟\d]|\b(?:yes|yeah|please|also|but|instead|proceed|go ahead|do it|confirm|(?<!for )now|(?:can|could) you"
    r"|i (?:need|want|would like)|i'd like|ja|bitte|aber|oui|mais|sí|pero|por favor|sim|да)\b"
    r"|(?:^|[,.!;] ?|\b(?:and|just|then) )(?:add|book|cancel|change|check|delete|give|make|move"
    r"|refund|remove|return|send|show|switch|tell|update)\b"
    r"|はい|お願い|ください|请|請"
)
# After a question, "OK, thanks" says yes.
_AGREEING = regex.compile(
    r"\W*(?:ok(?:ay)?|sure|yep|fine|correct|gerne?|klar|d'accord|vale|claro)\b(?!.*\b(?:no|all|bye)\b)"
)
_MOST_WORDS = 30


def is_closing(message: str) -> bool:
    said = fold(message)
    return bool(_LEAVING.search(said)) and not _GOING_ON.search(said) and len(words(said)) <= _MOST_WORDS


def last_words(turns: list[Turn]) -> str | None:
    """The last message, if the agent had replied before it and it needs no answer."""
    if len(turns) < 2 or turns[-1].answer or turns[-1].tool_calls or turns[-1].stopped:
        return None
    agrees = (turns[-2].answer or "").rstrip().endswith(("?", "？")) and _AGREEING.match(fold(turns[-1].user))
    return turns[-1].user if is_closing(turns[-1].user) and not agrees else None
