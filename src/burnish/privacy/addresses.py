"""Street addresses. The street, the unit, the town and the postcode are each a value, as they are in a tool's call."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import regex

from burnish.privacy.lexicon import FUNCTION_WORDS, lexicon, look_up, plain
from burnish.privacy.placeholder import Detail, placeholders_blanked

_SURE_TYPES = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|terrace|crescent|parkway|pkwy|highway|hwy"
_OPTIONAL_TYPES = frozenset(f"{_SURE_TYPES}|drive|dr|court|ct".split("|"))
_OTHER_TYPES = (
    "dr|ct|pl|sq|cres|way|close|parade|wharf|quay|gate|rise|view|ridge|crossroad|street|road|alleyway|bluff|branch"
    "|broadway|brook|burg|causeway|cliff|common|corner|crest|dale|end|esplanade|fall|flat|ford|forest|fork|gateway"
    "|harbou?r|haven|hollow|island|isle|knoll|meadow|mill|mount|mountain|orchard|oval|overpass|passage|plain|port"
    "|prairie|promenade|river|skyway|spring|summit|throughway|underpass|union|vale|valley|village|vista|wood|marg|chowk"
)
_TYPES_BEFORE = (
    r"rue|avenue|av|avda|bd|boulevard|all[ée]e|chemin|impasse|quai|place|route|via|viale|piazza|piazzale|corso|vicolo"
    r"|strada|largo|calle|avenida|paseo|plaza|carrer|carrera|carretera|camino|rua|travessa|praça|alameda|estrada"
    r"|rúa|ronda|callejón|cuesta|glorieta|rambla|calzada|cerrada|privada|circuito|contrada|borgo|rodovia|beco|cours"
    r"|ul|ulica|ulice|al|aleja|plac|trg|náměstí|bulevardul|drumul|soseaua|jalan|jl|gang|gg"
    r"|ул|улица|проспект|вул|οδός|λεωφόρος|πλατεία"
)
_TYPES_AFTER = (
    r"stra(?:ß|ss)e|str|gasse|weg|platz|allee|ufer|damm|straat|laan|gracht|plein|kade|dreef|gatan|gata|vägen|väg|gränd"
    r"|vej|gade|stræde|veien|vegen|vei|katu|tie|kuja|braut|vegur|stræti|utca|út|útja|tér|u|ulica|cesta|caddesi|cad"
    r"|sokak|sokağı|sok|tänav|tee|allé|boulevard|bulevardi|steeg|singel|dijk|polku|rkp|körút|köz|mnt|plads|plass"
)
_UNIT = (
    r"(?:(?i:apt|apartment|suite|ste|unit|flat|floor|room|building|bldg|box|studio|piso|apto|puerta|interior|depto)"
    r"\b\.? ?#?|#)"
    r"(?:[A-Z]?\d{1,5}[A-Za-z]?|[A-Z])\b"
)
_POSTCODE = (
    r"(?:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2}|\d\d-\d{3}|\d{3} \d\d"
    r"|(?:[A-Z]{1,2}-)?\d{4,6}(?:-\d{3,4})?)\b(?![-/:.,]\d)"
)
_START = r"(?:(?<![\w$€£#/:'’-]|\d[.,])|(?<=\\n|[^\d]:))(?<!\b(?i:flat|apt\.?|apartment|suite|unit) )"
_NUMBER = r"\d{1,6}[A-Za-z]?(?:[-/]\d{1,4}[A-Za-z]?)?(?![\w%]|[-/:.,]\d)"
_FILLER = "|".join(sorted(FUNCTION_WORDS - {"a"}))
_CAPITAL = rf"(?!(?i:{_FILLER})\b|{_UNIT})(?:\p{{Lu}}\p{{Ll}}{{0,2}}\.(?= )|\p{{Lu}}[\p{{L}}\p{{M}}'’-]{{0,40}}+(?!\w))"
_LINK = (
    r"(?:(?:de|del|dei|degli|della|delle|di|da|das|do|dos|du|des|la|las|le|los|el|van"
    r"|von|der|den|ten|ter|nad|am|e|y|upon) |[dl]['’])"
)
_WORD = rf"(?:{_LINK}{{0,2}}{_CAPITAL}|\d{{1,3}}(?:st|nd|rd|th)\b)"
_WORDS = rf"{_WORD}(?: {_WORD}){{0,3}}"
# Some addresses have two numbers: the flat's, then the house's.
_LEAD = rf"(?:{_NUMBER},? ){{1,2}}"
_LAST = rf"(?:,? (?:[Nn][or]\.? ?|nº ?)?{_NUMBER})"
_COMPASS = r"(?: (?:[NS][EW]|North|South|East|West)\b)?"
_SMALL_WORD = (
    rf"(?!(?i:{_FILLER}|a|min|mins|minutes?|hours?|miles?|km|days?|more|other|lanes?|way)\b)[\p{{L}}\d'’-]{{2,20}}"
)
_CUE = regex.compile(
    r"(?ir)(?:\b(?:address|adresse|direcci[óo]n|indirizzo|endere[çc]o|adres|адрес)\b[^.!\d]{0,30}"
    r"|\b(?:(?:li[vf]|resid|locat|based|stay|mov|ship|deliver|sen[dt]|mail|return|taxi|cab|meet|pick|drop)\w*"
    r"(?: \w+){0,3} (?:at|on|to|from)|is at|wohne(?: in der)?|vivo en|habite(?: au)?)[\s:]{1,4})"
)
_CORNER_BEFORE = regex.compile(rf"(?r)(?i:(?:the )?corner of )(?:{_WORDS} (?:and|&) )?")
_CORNER_AFTER = regex.compile(rf"\.? (?:and|&) (?:{_NUMBER} )?{_WORDS}{_LAST}?")
_UNIT_BEFORE = regex.compile(rf"(?r)\b(?P<unit>{_UNIT}),? ")
# A line break inside an address. The next line may be quoted or bulleted, and after an empty line it must be short.
_NEW_LINE = r"(?:\r?\n(?!\r?\n[^\n]{40})|\\n)(?:[^\w\s]{1,4}(?= ))?"
_OTHER_NUMBER = frozenset({"order", "invoice", "ref", "id", "item", "ticket", "total", "flight", "phone", "tel"})
_PART = regex.compile(
    rf"(?P<gap>\.?(?:,| |{_NEW_LINE}){{1,6}})(?:(?P<unit>{_UNIT})|(?P<postcode>{_POSTCODE})"
    rf"|(?P<town>(?:[A-Z]{{2,3}}\b(?!-)|{_CAPITAL}(?: (?![A-Z]{{2,3}}\b){_WORD}){{0,3}})(?!:)))"
)
_UNSPACED = regex.compile(
    r"(?:(?:(?![是在址所到])\p{Han}){1,4}[都道府県省市区郡町]){2,4}[\p{Han}\p{Katakana}]{1,8}?"
    r"\d{1,4}(?:丁目(?:\d{1,4}[-番号]?){0,3}|(?:-\d{1,4}){1,2}|[号號](?:\d{1,4}[室楼栋]){0,2})"
)
_LINE = re.compile(r"\w[^,\n]*")
_DIGITS = re.compile(r"\d+")
_CAPITAL_IN_A_SENTENCE = regex.compile(r"[\p{Ll}\d,] \p{Lu}\p{L}")
# Words that few other languages have.
_ENGLISH = frozenset({"the", "and", "with", "you", "your", "from", "this", "that", "have", "please", "is", "it", "my"})
_MOST_PARTS = 7
_BEHIND = 70


@cache
def _streets() -> regex.Pattern[str]:
    types = f"(?:{'|'.join([*sorted(lexicon().street_types), _SURE_TYPES, _OTHER_TYPES])})s?"
    before = rf"(?i:{_TYPES_BEFORE})\.? "
    compound = rf"\p{{Lu}}[\p{{L}}-]{{2,30}}?(?i:{_TYPES_AFTER})(?<!(?<!kat)u|(?<!\w{{4}}n)tie|tee|cad|[ie]gade)"
    after = rf"{_WORD}(?: \p{{Ll}}{{4,20}})? (?i:{_TYPES_AFTER})"
    sure = (
        rf"(?:{_NUMBER} )?(?i:p\.? ?o\.? box|post office box|postbox|postfach|postbus|apartado) \d{{1,7}}\b",
        # The US forces' post
        r"(?i:(?:psc|unit|cmr) \d{1,5},? box \d{1,5}|(?:usns|uss|usnv|uscgc) \w{1,30})(?=[\s,]{1,3}(?i:[adf]po)\b)",
        # 14 Harbour Lane
        rf"{_LEAD}(?:{_WORD} ){{1,4}}(?i:{_SURE_TYPES})\b{_COMPASS}",
        # Calle Mayor 10
        rf"(?:{_LEAD})?(?=\p{{Lu}}|\w{{2,3}}\.|(?<=\d,? )|ул)(?!Via |Place |Route |Al ){before}{_WORDS}{_LAST}",
        # 12 rue de la Paix
        rf"{_LEAD}(?!via |al |place |route ){before}(?:{_WORDS}|{_SMALL_WORD}){_LAST}?",
        # Berliner Straße 5, Storgatan 5
        rf"(?:{_LEAD})?(?:{_WORD} ){{0,3}}(?:{after}|{compound})\.?{_LAST}",
        # 14 harbour lane
        rf"{_LEAD}(?:{_SMALL_WORD} ){{1,2}}(?i:street|st|road|rd|avenue|ave|lane|blvd|boulevard)\b",
    )
    likely = (
        # 975 Sunset Drive
        rf"{_LEAD}(?:{_WORD} ){{1,3}}(?=\p{{Lu}})(?i:{types})\b{_COMPASS}(?! {_CAPITAL}(?! ?[,\d]))",
        rf"{_LEAD}(?:{_SMALL_WORD} ){{1,2}}(?i:{types})\b",
        rf"(?:Via|Viale) {_WORDS}{_LAST}",
    )
    # Any words with a number, where what comes before or after shows that they are a street.
    possible = rf"(?:{_LEAD})?{_WORDS}{_LAST}(?: {_WORDS}(?=[\s,]{{1,4}}{_UNIT}))?|{_LEAD}{_WORDS}"
    return regex.compile(
        rf"{_START}(?=[\d\p{{Lu}}]|(?i:{_TYPES_BEFORE})\b)"
        rf"(?:(?P<sure>{'|'.join(sure)})|(?P<likely>{'|'.join(likely)})|{possible})"
    )


@lru_cache(maxsize=2**14)
def address_of(written: str) -> str:
    """The same for "12 Elm St." and "12 elm street"."""
    said = re.findall(r"\w+", plain(written))
    kept = [word for word in said if word not in _OPTIONAL_TYPES]
    return f"address:{''.join(kept if len(kept) > 1 else said)}".replace("apartment", "apt")


def addresses(text: str) -> Iterator[Detail]:
    if not _DIGITS.search(text):
        return
    for found in _UNSPACED.finditer(text) if not text.isascii() else ():
        yield _part(text, *found.span())
    shown = placeholders_blanked(text)
    shown = shown if _CAPITAL_IN_A_SENTENCE.search(shown) else _capitalized(shown)
    position = 0
    while street := _streets().search(shown, position):
        # In "Ana Lee, 14 Elm Lane" the number is the lane's.
        inner = (_streets().match(shown, number.start()) for number in _DIGITS.finditer(shown, *street.span()))
        if not _is_typed(street) and not street[0][0].isdigit():
            street = next((each for each in inner if each and _is_typed(each)), street)
        parts = _address(shown, street)
        yield from parts
        position = max(part.end for part in parts) if parts else street.start() + 1


def whole_address(value: str) -> list[Detail]:
    """Splits a value that is known to be an address, or a line of one, into its parts."""
    start = len(value) - len(value.lstrip())
    if (found := list(addresses(value))) and min(found).start == start:
        return found
    end = match.start() if (match := regex.search(rf"(?<=\w.*)(?:[,\n]| {_UNIT})", value)) else len(value.rstrip())
    lines = [_part(value, *line.span()) for line in _LINE.finditer(value, end) if has_a_street(line[0])]
    return [_part(value, start, end), *lines, *_rest(value, lines[-1].end if lines else end)[0], *found]


def has_a_street(value: str) -> bool:
    """Whether an address with no number is more than a town, or a remark such as "same as billing"."""
    first, *rest = [plain(line).strip(" .") for line in _LINE.findall(value)] or [""]
    if first in lexicon().places or len(first.split()) < 2 - bool(rest):
        return False
    typed = (
        rf"(?:{_TYPES_BEFORE})\.? .*|.* (?:{_SURE_TYPES}|{_OTHER_TYPES}|house|cottage|farm)|.{{4,}}(?:{_TYPES_AFTER})"
    )
    is_typed = any(
        re.fullmatch(typed, line) or line.rpartition(" ")[2] in lexicon().street_types for line in (first, *rest)
    )
    return is_typed or len(rest) > 1 or (bool(rest) and " " in first and len(rest[0]) > 3)


def _is_typed(street: regex.Match[str]) -> bool:
    """Whether it has a word such as "Street"."""
    return bool(street["sure"] or street["likely"])


def _address(text: str, street: regex.Match[str]) -> list[Detail]:
    start, end = street.span()
    behind = max(0, start - _BEHIND)
    if corner := _CORNER_BEFORE.match(text, behind, start):
        start, end = corner.start(), other.end() if (other := _CORNER_AFTER.match(text, end)) else end
    rest, signs = _rest(text, end)
    if not street["sure"] and not corner:
        entries = [look_up(word) for word in regex.findall(r"\p{L}{2,}", street[0])]
        is_dated = any(plain(word) in lexicon().months for word in street[0].replace(",", "").split())
        is_named = any(not entry.is_plain for entry in entries) and not street[0].isupper()
        is_cued = bool(_CUE.match(text, behind, start))
        if street["likely"]:
            # "2 External Hard Drive" has the shape of an address too.
            is_shaped = regex.match(r"\d\d\S* (?!\p{Ll})|Via", street[0]) or (is_named and street[0].istitle())
            is_street = bool(is_cued or signs - {"place"} or is_shaped)
        else:
            has_unit = "unit" in signs and (is_named or len(signs) > 1 or is_cued)
            is_placed = {"postcode", "place"} <= signs or (is_named and "postcode" in signs and len(rest) > 1)
            is_unplaced = not all(entry.is_place or entry.is_plain for entry in entries) or bool(signs)
            is_street = not is_dated and (
                has_unit or is_placed or (is_cued and is_unplaced) or _is_foreign(text, street)
            )
        if not is_street:
            return []
    unit = _UNIT_BEFORE.match(text, behind, start)
    return [*([_part(text, *unit.span("unit"))] if unit else []), _part(text, start, end), *rest]


def _is_foreign(text: str, street: regex.Match[str]) -> bool:
    """Whether a foreign word and a number amid English, such as "Tylova 285", is a street and not a product."""
    before, after = text[max(0, street.start() - _BEHIND) : street.start()], text[street.end() : street.end() + _BEHIND]
    around = re.findall(r"\w+", f"{before} {after}".lower())
    said = [word for word in regex.findall(r"\p{L}{3,}", street[0]) if word.istitle()]
    foreign = [word for word in said if look_up(word).is_foreign]
    if not foreign or _ENGLISH.isdisjoint(around) or not _DIGITS.search(street[0][-2:]):
        return False
    # A product has such a name too, but a short one: "Ryzen 7".
    is_long = any(len(word) > 8 or not word.isascii() or plain(word) in lexicon().streets for word in foreign)
    return is_long or street[0][0].isdigit() or bool(re.search(r"\b(?:at|near|outside|opposite) $", before))


def _rest(text: str, end: int) -> tuple[list[Detail], set[str]]:
    """What follows a street, up to the last part that is surely of an address, and the kinds of those parts."""
    parts: list[Detail] = []
    signs: set[str] = set()
    sure, kind = 0, ""
    while len(parts) < _MOST_PARTS and (part := _PART.match(text, end)):
        last, kind, start, end = kind, str(part.lastgroup), part.end("gap"), part.end()
        if kind == "town":
            said = plain(part["town"]).split()
            if part["gap"].startswith(". ") or said[-1] in _OTHER_NUMBER:
                break
            is_place = any(" ".join(said[skipped:]) in lexicon().places for skipped in range(len(said)))
            is_odd = not any(look_up(word).is_plain for word in said)
            is_town = (is_odd and (parts or "," in part["gap"])) or (last == "postcode" and part["gap"] == " ")
            kind = "place" if is_place else "town" if is_town else ""
        parts.append(_part(text, start, end)._replace(is_guess=bool(part["town"])))
        if kind:
            signs, sure = signs | {kind} - {"town"}, len(parts)
    return parts[:sure], signs


def _part(text: str, start: int, end: int) -> Detail:
    return Detail(start, end, "ADDRESS", address_of(text[start:end]))


def _capitalized(text: str) -> str:
    """A text that was typed without capitals, with those that an address would have had."""

    def written(match: re.Match[str]) -> str:
        word, entry = match[0], look_up(match[0][:60])
        is_proper = not entry.is_plain or entry.is_place or word in lexicon().street_types
        capital = word.upper() if re.fullmatch(r"[a-z]{1,2}\d[a-z\d]?|\d[a-z][a-z\d]", word) else word.capitalize()
        return capital if is_proper and word.islower() and len(capital) == len(word) else word

    return re.sub(r"\b(?!\d+(?:st|nd|rd|th)?\b)\w{2,}", written, text)
