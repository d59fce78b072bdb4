"""Which of a few labels a reply picks, as a person would read it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from bakeoff_runners.text import statements, texts

_FILLER = r"(?:[\W_]|(?i:option|choice|letter|therefore|clearly|actually|boxed|text|是|为)){0,20}?"
# "A" and "I" start sentences too, and "no" goes before nouns.
_ORDINARY_WORD = re.compile(r"(?:[AI]|[Nn]o) (?!(?:is|was|seems|fits|because|since|as|or|and)\b)[a-z]|I['’]")
_CALLED_RIGHT = re.compile(
    r"(?:[.)] [^\n.,;]{1,60}?)?\W{0,3}"
    r"(?:(?:is|-) (?:the )?(?:correct|right|answer)(?: \w+)?\W{0,2}(?:[.,\n]|\Z)|[✅✓✔])"
)
_ENDS_A_SENTENCE = re.compile(r"[*)$}]*(?:[.!\n]|\Z)")
_SENTENCE_END = re.compile(r"\w\W*?(?:[.!?]\s|\n)")
_SAME_MEANING = {"yes": "true", "no": "false", "true": "yes", "false": "no"}
_OPTION = re.compile(r"^\(?(\w+)[.)] (.*)", re.MULTILINE)


class Choices:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = {_key(label): label for label in labels}
        if self._labels.keys() in ({"yes", "no"}, {"true", "false"}):
            self._labels |= {_SAME_MEANING[key]: label for key, label in self._labels.items()}
        letters = {_key(each): _bare(each) for each in labels if len(_bare(each)) == 1}
        # A single letter keeps its case, or each "a" would be an answer.
        spelt = "|".join(
            re.escape(letters[key]) if key in letters else f"(?i:{'[ _]'.join(map(re.escape, key.split(' ')))})"
            for key in sorted(self._labels, key=len, reverse=True)
        )
        label = rf"(?<![A-Za-z0-9])(?<!\d[.,])(?<!\w-)({spelt})(?![A-Za-z0-9]|[.,]\d|-\w| & )"
        self._mentioned = re.compile(label)
        self._stated = re.compile(statements.MARK + _FILLER + label)
        self._opening = re.compile(rf"[\W_]*{label}[*_$]*(?:[.):,!]|[ \t]*\n| - )")
        # A label that starts a clause of its own, as in "B, and C is wrong", is no second answer.
        self._another = re.compile(rf"\W{{0,3}}(?:\band\b|/|,){_FILLER}{label}(?!\W{{0,3}} (?!or |and )[a-z])")
        self._alternative = re.compile(rf"(?:\W{{0,3}}\b[Oo]r\b(?: \w+)??|[^\0]{{0,60}}?\balso be){_FILLER}{label}")

    def picked(self, reply: str, is_cut_short: bool = False) -> str | None:
        """The last that it calls its answer, or else the one that it opens with, or else the only one that it names.

        None if it names none, or denies, doubts or takes back that one. A reply that was cut short may have been
        weighing the labels, so one that it does not call its answer counts only in its first sentence.
        """
        if whole := self._labels.get(_key(reply)):
            return whole
        held = self._held(reply)
        choice = self._marked(reply, held)
        if choice is None and not (is_cut_short and held and _SENTENCE_END.search(reply, 0, held[0].start(1))):
            choice = self._unmarked(reply, held)
        if choice is None:
            return None
        if (again := statements.second_thoughts(reply, choice.end(1))) is not None:
            later = [each for each in held if each.start(1) >= again]
            if later and self._label(later[-1]) != self._label(choice):
                return self._label(later[-1]) if self._concludes(later, reply) else None
            if not later and statements.regrets(reply, choice.end(1)):
                return None
        another = self._alternative.match(reply, choice.end(1)) or self._another.match(reply, choice.end(1))
        is_open = another and _is_a_label(another, reply) and self._label(another) != self._label(choice)
        return None if is_open else self._label(choice)

    def all_picked(self, reply: str) -> set[str]:
        """Where several letters can be right together: `AC`, `A, C` or `A and C`."""
        line = (statements.marked(reply) or (reply, ""))[0]
        if re.search(r"\bor\b", line) or statements.gives_up(line):
            return set()
        apart = re.sub(r"\b[A-Z]{2,}\b", lambda run: ", ".join(run[0]) if self.spell(run[0]) else run[0], line)
        return {self._label(each) for each in self._held(apart)}

    def spell(self, text: str) -> set[str]:
        """The labels of a text that is only letters of labels, such as `AC`."""
        letters = re.findall(r"\w", text.lower())
        return {self._labels[each] for each in letters} if self._labels.keys() >= set(letters) else set()

    def _held(self, reply: str) -> list[re.Match[str]]:
        """The mentions of labels that it neither denies nor doubts."""
        mentions = [each for each in self._mentioned.finditer(reply) if _is_a_label(each, reply)]
        return [
            each
            for each in mentions
            if not statements.is_denied(reply, *each.span(1)) and not statements.is_doubted(reply, each.start(1))
        ]

    def _marked(self, reply: str, held: list[re.Match[str]]) -> re.Match[str] | None:
        starts = {each.start(1) for each in held}
        if stated := [each for each in self._stated.finditer(reply) if each.start(1) in starts]:
            return stated[-1]
        praised = [each for each in held if _CALLED_RIGHT.match(reply, each.end(1))]
        return praised[-1] if len(set(map(self._label, praised))) == 1 else None

    def _unmarked(self, reply: str, held: list[re.Match[str]]) -> re.Match[str] | None:
        if not held:
            return None
        is_only = len(set(map(self._label, held))) == 1
        opening = self._opening.match(f"{reply}\n")
        if opening and opening.start(1) == held[0].start(1):
            is_a_list = sum(bool(self._opening.match(f"{line}\n")) for line in reply.splitlines()) > 1
            return held[0] if is_only or not is_a_list else None
        return held[-1] if is_only and not statements.gives_up(self._mentioned.sub(_unless_a_word, reply)) else None

    def _concludes(self, mentions: list[re.Match[str]], reply: str) -> bool:
        return len(set(map(self._label, mentions))) == 1 and bool(_ENDS_A_SENTENCE.match(reply, mentions[-1].end(1)))

    def _label(self, match: re.Match[str]) -> str:
        return self._labels.get(_key(match[1]), match[1])


_choices = lru_cache(maxsize=64)(Choices)


def picks(reply: str, listed: str, answer: str, is_cut_short: bool = False) -> bool:
    """Whether the reply picks the answer among options that are listed as `A. Lima`, by its label or by its text."""
    options: Mapping[str, str] = dict(_OPTION.findall(listed))
    if not options:
        raise ValueError("`options` lists nothing. Give each option a line, as in `A. Lima`")
    choices = _choices(tuple(options))
    if not any(texts.alike(answer, label) for label in options) and (several := choices.spell(answer)):
        return choices.all_picked(reply) == several
    label = choices.picked(reply, is_cut_short)
    said = (statements.marked(reply) or (reply, ""))[0]
    if label is None:
        named = [label for label, text in options.items() if texts.alike(said, text)]
        return len(named) == 1 and texts.alike(named[0], answer)
    # "B. Rome" is no answer where Rome is C.
    beside = said.strip("*( ").removeprefix(label).lstrip(".:)* ")
    named = [each for each, text in options.items() if texts.alike(beside, text)]
    return texts.alike(label, answer) and (not named or label in named or texts.alike(said, label))


def _bare(label: str) -> str:
    return label.strip(" \t\r\n().*") or label


def _key(label: str) -> str:
    return _bare(label).lower().replace("_", " ")


def _unless_a_word(match: re.Match[str]) -> str:
    return "" if _is_a_label(match, match.string) else match[0]


def _is_a_label(match: re.Match[str], reply: str) -> bool:
    start = match.start(1)
    before = reply[max(start - 12, 0) : start]
    if match[1] == "A" and (before[-2:].strip().isalpha() or re.search(r"(?i)answer\W+\Z", before)):
        return True
    return len(match[1]) > 2 or not _ORDINARY_WORD.match(reply, start)
