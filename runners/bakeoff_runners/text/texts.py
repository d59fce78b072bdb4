"""Compares texts as a careful reader does: by what they say, and not by how they are typed or wrapped."""

import re
import string
import unicodedata
from collections import Counter
from functools import lru_cache

from bakeoff_runners.text import numerals
from bakeoff_runners.text.patterns import compiled, lazily

# Nothing marks where a word ends in these scripts. Korean has spaces, but joins its particles to the word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_WORD_PART = rf"(?V1)[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}\p{{Hangul}}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_TOKEN = rf"(?V1)[{_UNSPACED}]|(?:(?<!{_LETTER}|[)%])-)?\.?(?<!\w\.)\d+(?:[.,/:]\d+)*+{_LETTER}*|{_LETTER}+[+#]*"

TYPED_PLAINLY = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ‹›", "'")
    | dict.fromkeys("“”„‟«»「」『』", '"')
    | dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("İ", "i")
    | dict.fromkeys("。।۔։።", ".")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff", "")
)
# NFKC is for these alone. Elsewhere it changes the meaning: 10² would become 102.
_OTHER_WIDTH = "[\uff01-\uffee]+"
_SPACE_IN_A_WORD = r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}]) +(?=[\p{Han}\p{Hiragana}\p{Katakana}])"
_BOLD = re.compile(r"(?<![\w*])\*\*([^*]+)\*\*(?![\w*])")
_LINES_OF_NUMBERS = re.compile(r"(?<=\d)[ \r]*\n\s*(?=\d{3}\b)")
_CODE_BLOCK = re.compile(r"```[\w+-]*[ \r]*\n(.*)```", re.DOTALL)

_LONGEST_LABEL = 100
_MOST_LAYERS = 10
# Each alternative has one group, which is what it wraps. Round and square brackets can be part of an answer,
# as in the pair (1, 2), the loss (1,200) and the list [1], so they wrap only words and plain whole numbers.
_WRAPPED = r"""(?x)
    "(.+)" | '(.+)' | `(.+)` | \*\*(.+)\*\* | \*(.+)\* | _(.+)_ | \$(.+)\$
    | \*\*\ (.+) | \#{1,6}\ (.+)
    | \\\((.+)\\\) | \\\[(.+)\\\] | \\(?:boxed|fbox|text|textbf|mathrm|mathbf)\ ?\{(.+)\}
    | 【(.+)】 | 《(.+)》 | 〈(.+)〉 | <answer>(.+)</answer>
    | \((?=[^()]*?[^\W\d]|\ ?-?\d+\ ?\))([^()]+)\) | \[(?=[^][]*?[^\W\d])([^][,'"]+)\] | ([a-z])\)
"""
_JOINED_BEFORE = r"(?i)(?:\b(?:non|un)-|[^\W_]_)\Z"
_JOINED_AFTER = r"(?i)_[^\W_]|['’]t\b|\+\+|#(?!\w)"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")


def caseless(text: str) -> str:
    """Without the differences of case, spacing, width, invisible marks, and typographic quotes and dashes."""
    if not text.isascii():
        # Sorting a long run of combining marks takes quadratic time. Unicode's stream-safe format breaks it up.
        text = compiled(r"[\p{M}\uff9e\uff9f]{30}").sub("\\g<0>\u034f", text)
        text = lazily(_OTHER_WIDTH).sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
        text = unicodedata.normalize("NFC", text.translate(TYPED_PLAINLY))
        text = compiled(_SPACE_IN_A_WORD).sub("", text)
    text = text.casefold()
    has_only_single_spaces = text.isprintable() and "  " not in text  # Far quicker than splitting.
    return text.strip() if has_only_single_spaces else " ".join(text.split())


def searchable(text: str) -> str:
    """Caseless, but numbers on two lines do not become one, as in 3 100."""
    return caseless(_LINES_OF_NUMBERS.sub(" | ", text) if "\n" in text else text)


def unemphasized(text: str) -> str:
    return _BOLD.sub(r"\1", text) if "*" in text else text


def folded(text: str) -> str:
    """Caseless, and without a final stop, or the quotes, brackets, Markdown and LaTeX around it."""
    return _folded_label(text) if len(text) <= _LONGEST_LABEL else _folded(text)


def _folded(text: str) -> str:
    if "```" in text and (block := _CODE_BLOCK.fullmatch(text.strip())):
        text = block[1]
    text = caseless(text)
    for _ in range(_MOST_LAYERS):
        if text[:1].isalnum() and text[-1].isalnum():
            break
        inner = _inside(text).strip()
        if not inner:
            break
        text = inner
    return unemphasized(text)


_folded_label = lru_cache(maxsize=4096)(_folded)  # The same few labels come in case after case.


def _inside(text: str) -> str:
    """The text within one layer of wrapping. Empty if it has none."""
    if text.endswith(".") and not text.endswith("..."):
        return text[:-1]
    if text.endswith("!"):
        inner = text.rstrip("! ")
        return inner if len(inner) > 1 and not inner[-1].isdecimal() else ""  # 5! and n! are factorials.
    if wrapped := lazily(_WRAPPED).fullmatch(text):
        return wrapped[wrapped.lastindex or 0]
    return text[:-2] if text.endswith("**") else ""  # As `extract` leaves of **Answer: C**.


def alike(actual: str, expected: str) -> bool:
    # Underscores in the right answer, as in __init__, are no emphasis.
    return folded(actual) == folded(expected) and actual.count("_") >= expected.count("_")


def holds_whole(text: str, wanted: str) -> bool:
    """Whether `wanted` is in the text other than as a piece of a longer word or number."""
    inside_numbers: set[int] = set()
    if wanted in text and (wanted[0].isdecimal() or wanted[-1].isdecimal()):
        text, wanted = numerals.plainly(text), numerals.plainly(wanted)
        inside_numbers = numerals.inner_positions(text)
    start = text.find(wanted)
    while start >= 0:
        end = start + len(wanted)
        if start not in inside_numbers and end not in inside_numbers and not _joins_a_word(text, start, end):
            return True
        start = text.find(wanted, start + 1)
    return False


def _joins_a_word(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 5, 0) : start], text[end : end + 3]
    may_join = before[-1:].strip() and _is_word_part(text[start])
    if may_join and (_is_word_part(before[-1]) or lazily(_JOINED_BEFORE).search(before)):
        return True
    if after[:1].strip() and _is_word_part(text[end - 1]):
        return _is_word_part(after[0]) or bool(lazily(_JOINED_AFTER).match(after))
    return False


def _is_word_part(character: str) -> bool:
    return character.isalnum() if character.isascii() else bool(compiled(_WORD_PART).match(character))


def tokens(text: str) -> Counter[str]:
    """Its words, its numbers with their signs, and each character of a script that has no spaces."""
    text = folded(numerals.plainly(text))
    if "-" in text:
        text = compiled(r"-\p{Sc}").sub("-", text)
    found: list[str] = []
    for piece in text.split():
        if piece.isalnum() and piece.isascii():  # Most are bare words, which need no pattern.
            found.append(piece)
        else:
            found += _tokens_of_word(piece) if len(piece) <= _LONGEST_LABEL else _tokens_of_piece(piece)
    return Counter(found or [text])


def _tokens_of_piece(piece: str) -> tuple[str, ...]:
    return tuple(compiled(_TOKEN).findall(piece))


_tokens_of_word = lru_cache(maxsize=16384)(_tokens_of_piece)


def squad_words(text: str) -> list[str]:
    """The words that the SQuAD benchmark compares."""
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
