"""What a reply commits to: the answer that it marks, what it takes back, and what it only denies or wonders about."""

import re
import unicodedata
from decimal import Decimal

from bakeoff_runners.text import numerals, texts
from bakeoff_runners.text.patterns import lazily, occurs

MARK = (
    r"(?i:\banswer\b(?:\s+(?:is|would be|should be|must be)\b|\W{0,3}:|\*\*\n|>)"
    r"|\bcorrect (?:option|choice) is\b|\bcorrection:|\\boxed|答案)"
)
_ANY_MARK = rf"(?=[aAcC\\答#])(?:{MARK}|(?<!#)####(?= ?-?[\d,.]+\s*\Z))"
_RETRACTION = (
    r"(?i)(?:[.!?,\n—…]|\bbut\b)\W{0,4}(?:wait|actually|on (?:reflection|second thought)|i mean|scratch that)\b"
)
_REGRET = r"(?i)\W*(?:no\b|(?:that|this)(?: is|['’]s| was) (?:wrong|incorrect|not))"
_CLAUSE_END = r"(?i)[.!?;,:](?=[\s*])|\",\"|[\n。，；]|\b(?:but|so|because|since|therefore|thus)\b"
_NEGATION = (
    r"(?i)\b(?:not|no(?! doubt)|never|nothing|neither|nor|cannot|hardly|rather than|instead of|far from|rules? out"
    r"|eliminate|wrong|incorrect|nicht)\b|n['’]t\b|不|~~\Z"
)
_DOUBT = (
    r"(?i)\b(?:if|whether|either|between|maybe|perhaps|possibly|might|could|partly|slightly|although|despite|tempting"
    r"|distractor|(?:many|some|people) (?:think|say|believe))\b"
)
_DISMISSAL = (
    r"(?i)(?-i:(?<=\b[A-Z])[.)](?: [A-Z][a-z]+){1,3})?[ *)\"']{0,4}"
    r"(?:\b(?:is|are|was|seems)\b|[-–—:(])[ *]*(?:an? |also |clearly |common )*"
    r"(?:wrong|incorrect|not (?:the |a )?(?:correct|right|answer)|ruled out|distractor|tempting)\b"
    r"""|["']: ?false|\W{0,2}\?|\W{0,3}[❌✗]"""
)
_GIVES_UP = r"(?i)\bI (?:do not|don['’]t|cannot|can['’]t|am not|have no) |\bnone of the\b|\b(?:maybe|cannot say)\b"
_NEAR = 80  # Characters around a mention that can bear on it.

_OPENS_WITH_A_NUMBER = r"(?:[^\w\n]|\\[a-z]+|[a-z] ?=|about|approximately)*\d"
_WORKING = r"(?<![a-z] )(?<![a-z])=|\d\W{0,2} ?[+*×] ?\$?\d|\b(?:plus|times)\b|\A\W*1[.)] \S"
_UNSETTLED_NUMBER = r"""(?ix)(?:
    \d%?\W{0,3}\bor(?:\ (?:maybe|possibly|perhaps))? | \d[-–] | \bbetween\ \S+\ and | \bnot | n['’]t(?:\ be)?
    | (?:\w\ |\b[a-z])[<>]=? | [≤≥≠] | \\[lgn]eq?
)[\ *$]*\Z"""
_SECOND_NUMBER = r"%?[ *$]*(?:\(?or\b\D{0,12}\d|[-–]\d)"

_OTHER_ANSWER_BEFORE = r"(?:\b(?i:or)\W{1,3}|\w[-/]|(?:[A-Z]\w+, ){2}(?:and )?)\Z"
_OTHER_ANSWER_AFTER = r"\W{1,4}(?i:or)\b|[-/]\w| [A-Z]\w|(?:,? and |, [A-Z]\w+, )[A-Z]\w+\W*\Z"
_NAME_BEFORE = r"\b(?!(?:The|An?|In|On|At|By|To|From|Its?|Probably|About|Around|Definitely) )(?<!['’])[A-Z]\w* \Z"


def clause_before(text: str, position: int) -> str:
    return lazily(_CLAUSE_END).split(text[max(position - _NEAR, 0) : position])[-1]


def is_denied(text: str, start: int, end: int) -> bool:
    return occurs(_NEGATION, clause_before(text, start)) or bool(lazily(_DISMISSAL).match(text, end, end + _NEAR))


def is_doubted(text: str, start: int) -> bool:
    return occurs(_DOUBT, clause_before(text, start))


def gives_up(text: str) -> bool:
    return bool(lazily(_GIVES_UP).search(text))


def second_thoughts(text: str, position: int) -> int | None:
    """Where the reply goes on, if it stops to think again after this position."""
    found = lazily(_RETRACTION).search(text, position)
    return found.end() if found else None


def regrets(text: str, position: int) -> bool:
    """Whether it takes back what it said before this position."""
    return any(lazily(_REGRET).match(text, each.end()) for each in lazily(_RETRACTION).finditer(text, position))


def marked(reply: str) -> tuple[str, str] | None:
    """The last answer that it marks as such, in a box or to the end of its line, and the text after that."""
    for mark in reversed(list(lazily(_ANY_MARK).finditer(reply))):
        if mark[0] == "\\boxed":
            end = _closing_brace(reply, mark.end())
            sign = "-" if reply.endswith("-", 0, mark.start()) else ""
            return sign + reply[mark.end() : end].removeprefix("{"), reply[end:]
        clause = clause_before(reply, mark.start())
        word_before = "".join(clause.split()[-1:])  # As in "a wrong answer is".
        if not occurs(_DOUBT, clause) and not occurs(_NEGATION, word_before):
            line, newline, rest = reply[mark.end() :].lstrip(" \t\r\n:*").partition("\n")
            return line, newline + rest
    return None


def _closing_brace(text: str, start: int) -> int:
    depth = 0
    for brace in lazily("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            return brace.start()
    return len(text)


def number(reply: str, is_cut_short: bool = False) -> Decimal | None:
    """The number that it marks as its answer, or else its last. None if that is denied, a bound or one of two."""
    if reply.isdecimal() and not is_cut_short:
        return Decimal(reply)
    if found := marked(reply):
        line, rest = found
        plain = numerals.plainly(line)
        is_final = not regrets(line + rest, 0) and not lazily(_WORKING).search(plain)
        if is_final and lazily(_OPENS_WITH_A_NUMBER).match(plain) and (rest or not is_cut_short):
            return _settled(numerals.first_match(plain))
    last = numerals.last_match(reply)
    if last is None or is_cut_short or gives_up(clause_before(last.string, last.start())):
        return None
    return _settled(last)


def _settled(found: re.Match[str] | None) -> Decimal | None:
    if found is None or lazily(_SECOND_NUMBER).match(found.string, found.end()):
        return None
    before = found.string[max(found.start() - 30, 0) : found.start()]
    return None if occurs(_UNSETTLED_NUMBER, before) else numerals.value_of(found)


def asserts(reply: str, answer: str) -> bool:
    """Whether the reply gives this answer: whole, and with no denial, doubt or other answer around it."""
    reply, answer = _unaccented(reply), _unaccented(answer).strip()
    if texts.alike(reply, answer):
        return True
    line, rest = marked(reply) or (reply, "")
    said = line + rest
    wanted = re.sub(r"\A(?:the|an?) (?=\w\w)", "", texts.caseless(answer)).removesuffix(".") or answer
    if not texts.holds_whole(texts.searchable(line), wanted):
        return False
    # An abbreviation keeps its case, or "us" would be US.
    flags = re.NOFLAG if answer.isupper() and len(answer) <= 3 else re.IGNORECASE
    spelt = r"\s*".join(map(re.escape, (wanted if flags else answer).split()))
    for found in re.finditer(rf"(?<![A-Za-z0-9]){spelt}(?![A-Za-z0-9])", line, flags):
        start, end = found.span()
        before = said[max(start - _NEAR, 0) : start]
        is_one_of_several = lazily(_OTHER_ANSWER_BEFORE).search(before) or lazily(_OTHER_ANSWER_AFTER).match(said, end)
        is_in_a_name = found[0][0].isupper() and lazily(_NAME_BEFORE).search(before)
        if not (is_one_of_several or is_in_a_name or is_denied(said, start, end) or is_doubted(said, start)):
            return not regrets(said, end) and not gives_up(line[:start] + line[end:])
    return False


def _unaccented(text: str) -> str:
    """Without bold type or the accents of Latin letters. In other scripts such marks make another letter."""
    if not text.isascii():
        text = lazily("[À-ɏ]").sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)
        text = text.translate(texts.TYPED_PLAINLY)
    return texts.unemphasized(text)
