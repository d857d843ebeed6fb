"""People's names in a text. Each word is a value of its own, so that a first name alone has the same placeholder."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from burnish.privacy.lexicon import FUNCTION_WORDS, WordEntry, lexicon, look_up, plain
from burnish.privacy.placeholder import Detail, placeholders_blanked

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
# A word that is not part of an id, a path or a host name.
_WORD = regex.compile(
    rf"(?V1)(?:(?<![\d_@/\\]|{_LETTER}|\w-|\w\w\.(?=\p{{Ll}}))|(?<=\\n))"
    rf"{_LETTER}++(?:(?:-|['’](?![sS]\b)){_LETTER}++){{0,3}}+(?![\d_@/]|-\w|\.\p{{Ll}}\p{{Ll}})"
)
_PART = regex.compile(rf"(?V1)(?:(?<!{_LETTER})|(?<=\\n)){_LETTER}++(?:(?:-|['’](?![sS]\b)){_LETTER}++){{0,3}}+")
UNSPACED_RUN = regex.compile(rf"[{_UNSPACED}ー]+")
_SAID_IN_UNSPACED = regex.compile(
    r"(?:我叫|我的名字[是叫]|姓名[:：] ?|[氏名][名前][:：] ?)(\p{Han}{2,4})(?!\p{Han})"
    r"|私の名前は、?([\p{Han}\p{Katakana}ー]{2,8})|([\p{Han}\p{Katakana}ー]{2,8})と申します"
    r"|제 이름은 (\p{Hangul}{2,4}?)(?:입니다|이에요|예요)"
)
_TITLE = r"(?:mrs?|ms|mx|dr|prof|sra?|mme)\.?|miss|mister|doctor|professor|herrn?|frau|monsieur|madame|señora?|signora?"
_CUE = regex.compile(
    r"(?i)(?r)\b(?:(?P<says>"
    r"(?:(?:my|his|her|your|first|last|full|given|family|middle|maiden|legal|(?:passenger|customer|patient|guest"
    r"|holder|wife|husband|partner|son|daughter|child|friend)(?:['’]s)?)[ _-]?name|surname)(?:['’]s| is| was)?"
    r"|ich hei(?:ß|ss)e|mein name ist|je m['’]appelle|mon nom est|me llamo|mi nombre es|mi chiamo|meu nome [ée]"
    r"|me chamo|mijn naam is|ik heet|j[ae]g heter|nazywam się|меня зовут|benim adım|nama saya|मेरा नाम|اسمي)"
    rf"|(?P<title>{_TITLE})"
    r"|(?P<hints>(?P<oneself>i am|i['’]m|this is|name|name is|(?P<terse>im|it['’]?s))"
    r"|named(?: him| her)?|calls? me|dear|hi|hello|hey|thanks|(?:book|reserv)\w+ (?:is )?under"
    r"|thank you|regards|sincerely|signed|attn|soy|je suis|ich bin|sono|hola|hallo|bonjour|ciao|ol[áa]"
    r"|(?:my|his|her) (?:wife|husband|partner|son|daughter|mother|father|mom|mum|dad|sister|brother|friend|colleague))"
    r")[\s:,?*\"'=]{1,6}"
)
# Jenkins, Alexa and Ruby are products too. What is said of a lone word tells which it is.
_BOOKED = "booking|reservation|appointment|seat|flight|room|gift"
_THEIRS = rf"(?:{_BOOKED}|account|order|ticket|address|e-?mail|phone|card|family|case|file|record|profile|claim)s?"
_BEFORE_A_PERSON = regex.compile(
    r"(?ir)\b(?:ask(?:ed)?|tell|told|call(?:ed)?|e-?mail(?:ed)?|pay|paid|owe|meet|met|thank|invited?|remind|said|says"
    r"|sorry|welcome|morning|remember|passenger|patient|guest|customer|colleague|manager|boss|cc"
    r"|(?:sp[eo]a?k|talk|chat|meet|appointment|married|said \S+)\w* (?:to|with)|(?:written|signed|sent|helped) by"
    r"|(?:sen[dt]|g[ai]ve|transfer|pa[iy]|forward|assign)\w*(?: \S+){0,2}"
    r" (?:it|this|me|money|\W?\d[\d.,]*(?: \w+)?|payment|gift|invoice|receipt|copy|parcel|package) to"
    rf"|(?:{_BOOKED}|book(?: \w+){{0,2}}) (?:is )?(?:for|of)|behalf of)[:,]? |\[NAME_\w+\](?:,|,? and|,? or) "
)
_ONLY_PEOPLE_DO = re.compile(r" (?:lives|lived|was born|and I|is my (?:wife|husband|son|daughter|friend))\b")
_AMONG_PEOPLE = regex.compile(
    r"(?r)(?i:\b(?:passenger|travell?er|guest|attendee|member|founder|author|employee|patient|student|kid)s"
    r"(?::| are| were)) (?:(?:\p{Lu}\w+|\[NAME_\w+\])(?:,|,? and|) ){0,8}"
)
_AFTER_A_PERSON = re.compile(
    rf"['’]s {_THEIRS}\b|(?:,|,? and|,? or) \[NAME_| to (?:my|the|our) (?:{_BOOKED})"
    r"| (?:said|told|wrote|asked|wants|would like|thinks|called|paid|booked|ordered|who|speaking|here(?=[,.!]|$)"
    r"|loves|likes|feels|believes|hopes|met|spoke|gave|bought|replied|explained|married|works (?:at|for)"
    r"|(?:is |was |will be )?(?:flying|travell?ing|coming|joining|sick|away|on (?:leave|holiday|vacation)))\b"
)
_BEFORE_A_THING = regex.compile(
    r"(?ir)\b(?:(?:un|re)?install\w*|us(?:e|es|ing)|configur\w+|(?:re)?start|run|running|deploy|download|launch|open"
    r"|connect|enable|disable|set ?up|learn|buy|(?:access|log ?[io]n|sign ?in|migrate|switch)(?: to| into)?"
    r"|(?:version|url|guide|docs|documentation|manual|licen[cs]e|price|support|plugin)s? (?:of|for)) "
)
_SLANG = re.compile("gonna|wanna|gotta|tryna|kinda|sorta")
_HE_OR_SHE = re.compile(r"(?i)\b(?:s?he|him|his|her)\b")
_IN_A_PHRASE = re.compile(r"(?i)\b(?:the|an?|my|your|our|their|in|at|near|via|on)\s+[*\"']{0,2}$")
_DETERMINER = re.compile(r"(?i)\b(?:the|an?|my|your|our) $")
_ON_A_JOURNEY = re.compile(r"(?i)(?:\b(?:to|from|in|at|near|via|of)|[>→])\s+$")
_TRAVELS_TO = re.compile(
    r"(?i)\b(?:fl[yi]\w*|trains?|trips?|travel\w*|tickets?|ferry|bus|driv\w+|going|from \w+) (?:\w+ ){0,2}(?:to|from) $"
)
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:\n|(\[\"“*#>-]|\\n)[\s*\"“']*$")
_PARTICLES = frozenset("van von der den de del della da das di do dos du la le bin ibn al el ter ten".split())  # noqa: SIM905
_FAMILY_ENDING = re.compile(
    r"..(?:[oe]va?|ovna|[oe]vich?|[sc]k[iay]|wicz|czyk|enko|sson|[ndlr]sen|dottir|escu|poulos|[oa]glu|shvili|[aeo]nen"
    r"|mann|[lnrd]ez)$|^(?:mc|o')..."
)
# After these, a name is that of a place or a firm.
_NOT_A_PERSON = frozenset(
    (  # noqa: SIM905
        "air airlines airport airways avenue bank beach boulevard center centre city college corp corporation county "
        "express hospital hotel inc institute international island library llc ltd motors museum restaurant road "
        "school square stadium station street university"
    ).split()
)
_OF_A_FIRM = re.compile(r"bar|cafe|clinic|department|desk|inn|list|office|pharmacy|plan|shop|store|support|team|.*'s|&")
_MOST_WORDS = 5
_BEHIND = 40
_NEARBY = 100


class _Word(NamedTuple):
    start: int
    end: int
    text: str
    entry: WordEntry

    @property
    def is_capital(self) -> bool:
        return self.text[0].isupper()

    @property
    def is_initial(self) -> bool:
        return len(self.text) == 1

    @property
    def is_unusual(self) -> bool:
        """Whether it is neither an English word nor a code such as JFK."""
        return not self.entry.is_plain and not self.is_initial and (self.entry.is_name or not self.text.isupper())

    @property
    def is_family(self) -> bool:
        return self.entry.is_family or (self.is_unusual and bool(_FAMILY_ENDING.search(plain(self.text))))


def name_of(word: str) -> str:
    return f"name:{plain(word)}"


def names(text: str) -> Iterator[Detail]:
    for told in _SAID_IN_UNSPACED.finditer(text) if not text.isascii() else ():
        start, end = told.span(told.lastindex or 0)
        yield Detail(start, end, "NAME", name_of(text[start:end]))
    hidden = placeholders_blanked(text)
    said = [_Word(*match.span(), match[0], look_up(match[0][:60])) for match in _WORD.finditer(hidden)]
    lower = [word.entry.is_plain for word in said if not word.is_capital]
    # Only English words can be told from names, so in other languages a name needs more to show it.
    is_english = sum(lower) >= 0.7 * len(lower)
    index = 0
    while index < len(said):
        word, found, is_certain = said[index], [], False
        if (word.is_capital or not word.entry.is_plain or word.entry.is_name) and not _is_filler(word):
            run = _run(text, said[index : index + _MOST_WORDS + 1])
            cue = _CUE.match(text, max(0, word.start - _BEHIND), word.start)
            found = _introduced(run, cue, is_english) if cue else []
            if cue and cue["oneself"] and not found:
                found = _typed_in_haste(text, run, cue, is_english=sum(lower) >= 0.7 * (len(lower) - 2) > 0)
            is_certain = bool(found and cue and not cue["hints"])
            found = found or _recognized(text, run, said[index - 1] if index else None, is_english)
        for each in found:
            yield Detail(each.start, each.end, "NAME", name_of(each.text), is_guess=not is_certain)
        index += len(found) or 1


def whole_name(value: str) -> Iterator[Detail]:
    """Splits a value that is known to be a name into its words, and leaves out titles."""
    for part in (*_PART.finditer(value), *UNSPACED_RUN.finditer(value)):
        if not regex.fullmatch(rf"(?i){_TITLE}", part[0]):
            yield Detail(part.start(), part.end(), "NAME", name_of(part[0]))


def repeated_names(text: str, is_known: Callable[[str], bool], in_full: bool) -> Iterator[Detail]:
    """Where a text has names that were found elsewhere. `in_full` asks for two of their words together."""
    if not (known := {word for word, name in _possible_names(text).items() if is_known(name)}):
        return
    found = [part for part in _PART.finditer(text) if part[0] in known]
    for index, part in enumerate(found):
        ends = [other.end() + 1 for other in found[max(0, index - 1) : index]]
        starts = [other.start() - 1 for other in found[index + 1 : index + 2]]
        is_joined = part.start() in ends or part.end() in starts
        if (is_joined and plain(part[0]) not in FUNCTION_WORDS) or (not in_full and _stands_as_a_name(text, part)):
            yield Detail(part.start(), part.end(), "NAME", name_of(part[0]))


@lru_cache(maxsize=2048)
def _possible_names(text: str) -> dict[str, str]:
    return {word: name_of(word) for word in set(_PART.findall(text)) if len(word) > 1}


def _stands_as_a_name(text: str, part: regex.Match[str]) -> bool:
    """Whether a known name is used as one here. A customer called Austin or May can still fly to Austin on May 5."""
    entry, before = look_up(part[0]), text[max(0, part.start() - _BEHIND) : part.start()]
    if len(text) <= _BEHIND and part[0] == text.strip(" .!\n"):
        return True
    if not _WORD.match(text, part.start()) or plain(part[0]) in _PARTICLES:
        return False
    if entry.is_place and _ON_A_JOURNEY.search(before):
        return False
    if not entry.is_plain:
        return len(part[0]) > 2 or part[0].istitle()
    is_dated = re.match(r" \d", text[part.end() : part.end() + 2]) or re.search(r"\d(?:th|st|nd|rd)? $", before)
    is_addressed = text[part.end() : part.end() + 1] in ",!.'’" or not _OPENS_A_SENTENCE.search(before)
    return part[0].istitle() and is_addressed and not is_dated and not _IN_A_PHRASE.search(before)


def _is_filler(word: _Word) -> bool:
    return word.text.lower() in FUNCTION_WORDS


def _run(text: str, words: Sequence[_Word]) -> list[_Word]:
    """The first word, and those that follow it as the words of one name would."""
    run = [words[0]]
    for word in words[1:]:
        gap = text[run[-1].end : word.start]
        is_linked = word.text in _PARTICLES or (word.is_initial and text[word.end : word.end + 1] == ".")
        is_alike = word.is_capital == run[0].is_capital and not _is_filler(word) and "'" not in plain(word.text)[2:]
        if not (gap == " " or (gap in (". ", ".") and run[-1].is_initial)) or not (is_linked or is_alike):
            break
        if plain(word.text).startswith("i'"):
            break
        run.append(word)
    return _trimmed(run)


def _trimmed(run: list[_Word]) -> list[_Word]:
    while len(run) > 1 and (run[-1].is_initial or run[-1].text in _PARTICLES):
        run = run[:-1]
    return run


def _while_a_name(run: list[_Word], least: int) -> list[_Word]:
    """The first `least` words, and the words after them that can be more of a name."""
    end = least
    for word in run[least:_MOST_WORDS]:
        is_named = word.is_unusual or (word.entry.is_name and (word.is_capital or word.entry.is_widespread))
        if not (is_named or word.is_initial or word.text in _PARTICLES):
            break
        end += 1
    return _trimmed(run[:end])


def _introduced(run: list[_Word], cue: regex.Match[str], is_english: bool) -> list[_Word]:
    first = run[0]
    if regex.fullmatch(rf"(?i){_TITLE}", first.text):
        return []
    # "MS Word", and "I miss Paris".
    if cue["title"] in ("MS", "miss", "doctor") and not first.is_family:
        return []
    if cue["hints"]:
        if cue["terse"]:
            return []
        is_odd = first.is_unusual and first.entry.is_foreign
        if first.is_capital:
            # A word of another language after its greeting opens a sentence.
            is_name = (first.entry.is_given and len(first.text) > 1) or (is_odd and (is_english or len(run) > 1))
        else:
            is_name = is_english and first.entry.is_given and not first.entry.is_plain
        return _while_a_name(run, 1) if is_name and not _is_a_thing(run) else []
    if first.is_capital and (first.is_unusual or first.entry.is_name or len(run) > 1):
        return run[:_MOST_WORDS] if cue["says"] else _while_a_name(run, 1 + (first.entry.is_given and len(run) > 1))
    is_stated = bool(cue["says"]) and not cue["says"].lower().endswith("name")
    if first.is_capital:
        return run if (is_stated or cue["title"]) and not first.text.isupper() else []
    if (first.is_unusual and (is_english or is_stated)) or (is_stated and first.entry.is_given):
        following = len(run) > 1 and run[1].entry.is_family
        return _while_a_name(run, 1 + following) if is_english else run[:2]
    return []


def _typed_in_haste(text: str, run: list[_Word], cue: regex.Match[str], is_english: bool) -> list[_Word]:
    """Finds a lower-case name, as in "im wei zhang". The caller judges `is_english` without the name's words."""
    if len(run) < 2 or run[0].is_capital or not run[0].is_unusual or _SLANG.fullmatch(run[0].text) or _is_a_thing(run):
        return []
    first, last = run[0].entry, run[1].entry
    if first.is_given and (
        last.is_family or (run[1].is_unusual and (is_english or last.is_proper or not cue["terse"]))
    ):
        return _while_a_name(run, 2)
    # Two misspelt words seldom end the clause.
    ends = re.match(r"[,.!\n]| (?:here|and|from)\b|$", text[run[1].end : run[1].end + 6])
    return run[:2] if ends and is_english and first.is_foreign and last.is_foreign else []


def is_a_firm(value: str) -> bool:
    said = [word.strip(".,") for word in plain(value).split()]
    # A family name may be any word.
    if len(said) < 2 or (len(said) == 2 and look_up(said[0]).is_given and not look_up(said[0]).is_plain):
        return False
    return any(word in _NOT_A_PERSON or _OF_A_FIRM.fullmatch(word) for word in said)


def reads_as_a_name(value: str) -> bool:
    """Whether a value is a name, under a key that may hold an id or a kind: {"customer": "Premium"}."""
    said = [word for word in _PART.findall(value) if word not in _PARTICLES]
    if not said or is_a_firm(value):
        return bool(UNSPACED_RUN.fullmatch(value.replace(" ", ""))) and len(value) <= _MOST_WORDS
    entries = [look_up(word) for word in said]
    if len(said) == 1:
        return not (value.islower() or value.isupper()) and (entries[0].is_widespread or not entries[0].is_plain)
    count = sum(entry.is_name or not entry.is_plain for entry in entries)
    is_a_sentence = not FUNCTION_WORDS.isdisjoint(map(plain, said[1:])) or plain(said[0]) == "my"
    return not is_a_sentence and count * (1 if said[-1].islower() else 2) >= len(said)


def _is_a_thing(run: list[_Word]) -> bool:
    phrases = [plain(" ".join(word.text for word in run[:count])) for count in range(2, len(run) + 1)]
    is_listed = any(phrase in lexicon().places or phrase in lexicon().brands for phrase in phrases)
    return is_listed or any(plain(word.text) in _NOT_A_PERSON for word in run[1:] if word.is_capital)


def _recognized(text: str, run: list[_Word], previous: _Word | None, is_english: bool) -> list[_Word]:
    first, *rest = [word for word in run if word is run[0] or not (word.is_initial or word.text in _PARTICLES)]
    before = text[max(0, first.start - _BEHIND) : first.start]
    follows = previous if previous and text[previous.end : first.start] == " " else None
    if first.is_initial or _is_a_thing(run) or (follows and _is_a_thing([follows, *run])):
        return []
    entry, opens = first.entry, bool(_OPENS_A_SENTENCE.search(before))
    # In "Ask John", "Ask" is a verb, although it is also a Danish name.
    is_a_verb = opens and entry.is_plain and not entry.is_proper and bool(rest) and rest[0].entry.is_widespread
    if rest and not is_a_verb and _are_a_name(first, rest[0], run[1].is_initial, is_english):
        name = _while_a_name(run, run.index(rest[0]) + 1)
        # In "the Ralph Lauren polo", the name describes a thing.
        return [] if _DETERMINER.search(before) and _qualifies(text, name[-1]) else name
    is_unlisted = entry.is_foreign and not first.text.isupper()
    if first.is_capital and not rest and (entry.is_name or is_unlisted) and not _IN_A_PHRASE.search(before):
        is_listed = _AMONG_PEOPLE.match(text, max(0, first.start - _NEARBY), first.start)
        if is_listed or (_ONLY_PEOPLE_DO.match(text, first.end) and not _ON_A_JOURNEY.search(before)):
            return [first]
    if _TRAVELS_TO.search(before):
        return []
    if entry.is_brand or entry.is_place or len(first.text) < 3 or first.text.isupper() or _IN_A_PHRASE.search(before):
        return []
    is_a_person = not is_english or _is_said_of_a_person(text, first, opens)
    if not first.is_capital:
        return [first] if is_english and entry.is_widespread and not entry.is_plain and is_a_person else []
    # Among other capitals, or before a number, it is part of a product's name.
    is_inside = bool(follows and follows.is_capital and not _is_filler(follows)) and not _OPENS_A_SENTENCE.search(
        before[: -len(follows.text) - 1] if follows else ""
    )
    if is_inside or re.match(r" \(?[A-Z]{3}\)| \d", text[first.end : first.end + 6]):
        return []
    if rest:
        # A family name may be any word.
        is_person = is_english and entry.is_given and entry.is_proper and not entry.is_plain
        return run if is_person and len(rest) == 1 and rest[0].text.istitle() else []
    if entry.is_plain or not is_english:
        return [first] if entry.is_widespread and not opens and is_a_person else []
    return [first] if (entry.is_given or first.is_family) and is_a_person else []


def _qualifies(text: str, word: _Word) -> bool:
    """Whether the next word may be a noun that the name describes. "Booking" or "account" does not count."""
    following = re.match(r" ([a-z]{3,})\b(?<!ed)(?<!ing)", text[word.end : word.end + _BEHIND])
    return bool(following and following[1] not in FUNCTION_WORDS and not re.fullmatch(_THEIRS, following[1]))


def _is_said_of_a_person(text: str, word: _Word, opens: bool) -> bool:
    behind, entry = max(0, word.start - _BEHIND), word.entry
    before, after = text[behind : word.start], text[word.end : word.end + _BEHIND]
    if _BEFORE_A_PERSON.match(text, behind, word.start) or _AFTER_A_PERSON.match(after):
        return True
    if _BEFORE_A_THING.match(text, behind, word.start):
        return False
    # A speaker, a signature, or someone who is spoken to.
    is_called = (opens and after[:1] == ":") or (
        re.search(r"(?:\b[a-z]+,|(?:^|\s)[-–—]) $", before) and re.match(r"[.!?\n]|$", after)
    )
    is_common = entry.is_given and entry.is_proper and not entry.is_plain
    if is_common or (entry.is_given and (is_called or after[:2] in ("'s", "’s"))):
        return True
    return bool(_HE_OR_SHE.search(text, max(0, word.start - _NEARBY), word.end + _NEARBY))


def _are_a_name(first: _Word, last: _Word, has_initial: bool, is_english: bool) -> bool:
    is_given = first.entry.is_given and (not first.entry.is_plain or first.entry.is_widespread)
    is_family = last.is_family and not last.entry.is_plain
    if not first.is_capital or first.text.isupper():
        is_rare = not (first.entry.is_plain and last.entry.is_plain) and min(len(first.text), len(last.text)) > 2
        is_pair = is_given and (last.is_family or (has_initial and last.is_unusual))
        return is_pair and is_rare and (is_english or (first.entry.is_widespread and is_family))
    if not is_english:
        return (first.entry.is_given and last.is_family) or (first.entry.is_widespread and last.is_unusual)
    # "Roth IRA", but "Wei LI".
    if last.text.isupper() and len(last.text) < 5 and not last.entry.is_family:
        return False
    if is_given:
        return last.is_unusual or last.entry.is_name
    if first.entry.is_given:
        is_proper = first.entry.is_proper and last.entry.is_proper and not last.entry.is_place
        return is_family or has_initial or (is_proper and (last.entry.is_name or last.is_unusual))
    is_odd = first.is_unusual and not first.entry.is_brand and not first.entry.is_place
    # No list has every name. Two words together that English has in no form are most often one.
    is_foreign = first.entry.is_foreign and last.entry.is_foreign
    is_backed = has_initial or first.is_family or last.entry.is_given or is_foreign
    return is_odd and (is_family or (last.is_unusual and is_backed))
