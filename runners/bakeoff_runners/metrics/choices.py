"""Which of a few labels a reply picks, as a person would read it."""

import re
from collections.abc import Sequence

_STATED = r"(?i:\banswer\b(?:\s+(?:is|would be|should be|must be)\b|\W{0,3}:)|\\boxed|答案)"
_FILLER = r"(?:[\W_]|(?i:option|choice|letter|therefore|clearly|boxed|text|是|为)){0,20}?"
_DENIED = re.compile(r"(?:\bnot|n['’]t|\bnor|\bneither|rather than|instead of)(?: an?| option| be)?\W{1,4}\Z", re.I)
# "A" and "I" start sentences too, and "no" goes before nouns.
_ORDINARY_WORD = re.compile(r"(?:[AI]|[Nn]o) (?!(?:is|was|seems|fits|because|since|as|or|and)\b)[a-z]|I['’]")


class Choices:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = {_bare(label).casefold(): label for label in labels}
        longest_first = sorted(map(_bare, labels), key=len, reverse=True)
        # A single letter keeps its case, or each "a" would be an answer.
        spelt = "|".join(re.escape(each) if len(each) == 1 else f"(?i:{re.escape(each)})" for each in longest_first)
        label = rf"(?<![A-Za-z0-9])(?<!\d[.,])(?<!\w-)({spelt})(?![A-Za-z0-9]|[.,]\d|-\w)"
        self._mentioned = re.compile(label)
        self._stated = re.compile(_STATED + _FILLER + label)
        self._opening = re.compile(rf"[\W_]*{label}[*_$]*(?:[.):,!]|[ \t]*\n| - )")
        # A label that starts a clause of its own, as in "B, and C is wrong", is no second answer.
        self._another = re.compile(rf"\W{{0,3}}(?:\band\b|/|,){_FILLER}{label}(?!\W{{0,3}} (?!or |and )[a-z])")
        self._alternative = re.compile(rf"\W{{0,3}}\bor\b{_FILLER}{label}")

    def picked(self, reply: str) -> str | None:
        """The last that it calls its answer, or else the only one that it names, or else the one that it opens with.

        None if it names none, or leaves the choice open.
        """
        if whole := self._labels.get(_bare(reply).casefold()):
            return whole
        if stated := list(self._stated.finditer(reply)):
            return self._settled(stated[-1], reply)
        named = {self._label(each) for each in self._mentioned.finditer(reply) if _is_meant(each, reply)}
        if len(named) == 1:
            return named.pop()
        openings = [each for line in reply.splitlines() if (each := self._opening.match(f"{line}\n"))]
        opening = self._opening.match(reply)
        return self._settled(opening, reply) if opening and len(openings) == 1 else None

    def _settled(self, match: re.Match[str], reply: str) -> str | None:
        another = self._alternative.match(reply, match.end(1)) or self._another.match(reply, match.end(1))
        return None if another and _is_meant(another, reply) else self._label(match)

    def _label(self, match: re.Match[str]) -> str | None:
        return self._labels.get(match[1].casefold())


def _bare(label: str) -> str:
    return label.strip(" \t\r\n().*") or label


def _is_meant(match: re.Match[str], reply: str) -> bool:
    start = match.start(1)
    if _DENIED.search(reply, max(start - 30, 0), start):
        return False
    in_a_sentence = match[1] == "A" and reply[max(start - 2, 0) : start].strip().isalpha()
    return in_a_sentence or not _ORDINARY_WORD.match(reply, start)
