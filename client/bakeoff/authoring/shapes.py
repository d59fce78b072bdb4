"""The shapes that benchmarks come in: where a row keeps its answer, and its options."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from bakeoff.authoring import writing
from bakeoff_runners.datasets import names
from bakeoff_runners.datasets.derived import structured
from bakeoff_runners.datasets.formats import LocatedRows
from bakeoff_runners.datasets.nesting import is_rows
from bakeoff_runners.text.values import as_text, is_blank

_OPTION_LISTS = ("choices", "options", "endings", "answer_choices", "answer_options", "candidates")
_OPTION_COLUMN = re.compile(r"(?:(?:option|choice|answer|ending|op|sol)_?)?([a-j])|(?:option|choice|ending|sol)_?(\d)")
_WORKED = re.compile(r"####[^\n#]*\d[^\n#]*\s*\Z")
_OPPOSITES = (("no", "yes"), ("negative", "positive"), ("false", "true"))
_CONTINENTAL = re.compile(r"-?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)? ?[%€]?")
_DECIMAL_COMMA = re.compile(r",(?:\d\d?|\d{4,})\b")
_SPEAKERS = ("assistant", "gpt", "model")


@dataclass
class AnswerOptions:
    columns: list[str]
    labels: list[str]
    template: str  # Lists them, each after its label.
    several: bool = False  # Some questions have several right options.


@dataclass
class Shape:
    expected: str | None
    derive: dict[str, str] = field(default_factory=dict)
    options: AnswerOptions | None = None
    notes: list[str] = field(default_factory=list)
    is_worked: bool = False  # The answers end worked solutions, so they are results, however few differ.


def shape_of(table: LocatedRows, expected: str | None, prompt: str) -> Shape:
    """`expected` is the column that the user named, or whose name says that it holds the answers."""
    columns = {name: [structured(row.get(name)) for row in table.rows] for name in table.columns()}
    shape = Shape(expected)
    _cut_last_turn(shape, columns)
    if expected is None or expected in shape.derive or expected not in columns:
        return shape
    others = {name: cells for name, cells in columns.items() if name != expected}
    _multiple_choice(shape, others, columns[expected], prompt)
    if shape.options is None:
        _bare_answers(shape, expected, columns[expected])
        _as_the_prompt_words_them(shape, expected, columns[expected], prompt)
        _decimal_commas(shape, expected, columns[expected])
    elif len(shape.options.columns) == 1 and isinstance(table.rows[0].get(listed := shape.options.columns[0]), str):
        shape.derive[listed] = writing.expression(listed)  # The file has the list as text.
    return shape


def _all(cells: Sequence[Any], test: Callable[[Any], object]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell) and cell != []]
    return bool(filled) and all(map(test, filled))


def _have(cell: Any, *keys: str) -> bool:
    return isinstance(cell, dict) and all(key in cell for key in keys)


def _each_has(cell: Any, *keys: str) -> bool:
    return is_rows(cell) and all(_have(item, *keys) for item in cell)


def _cut_last_turn(shape: Shape, columns: dict[str, list[Any]]) -> None:
    """In data for fine-tuning, the assistant's last turn is the answer."""
    for name, cells in columns.items():
        for role, content in (("role", "content"), ("from", "value")):
            if not all(_each_has(cell, role) for cell in cells):
                continue
            ends = {at: cell[-1].get(content) for at, cell in enumerate(cells) if cell[-1][role] in _SPEAKERS}
            answers = columns.get(shape.expected or name, cells)
            # Beside other answers, such as ratings, the whole conversation is the input.
            if not ends or (answers is not cells and not any(answers[at] == text for at, text in ends.items())):
                continue
            turns = writing.expression(name)
            before, last = f"{turns}[:-1]", f"{turns}[-1].get('{content}')"
            if len(ends) < len(cells):
                answered = f"{turns}[-1]['{role}'] in {_SPEAKERS}"
                before, last = f"({before} if {answered} else {turns})", f"{last} if {answered} else none"
            shape.derive[name] = before if role == "role" else f"{before} | map(attribute='value') | join('\\n\\n')"
            if answers is cells:
                shape.expected = writing.unused("answer", columns)
                shape.derive[shape.expected] = last
            shape.notes.append(f"The last turn of {name!r} is the right answer, so no variant is sent it.")
            return


def _bare_answers(shape: Shape, name: str, cells: list[Any]) -> None:
    answer = writing.expression(name)
    if _all(cells, lambda cell: _have(cell, "text") and isinstance(cell["text"], list)):
        shape.derive[name] = f"{answer}.text or none"
    elif _all(cells, lambda cell: _each_has(cell, "text", "answer_start")):
        shape.derive[name] = f"{answer} | map(attribute='text') | list or none"
    elif _all(cells, lambda cell: _have(cell, "value", "aliases")):
        shape.derive[name] = f"[{answer}.value] + {answer}.aliases"
    elif all(isinstance(cell, str) and _WORKED.search(cell) for cell in cells):
        shape.derive[name] = f"{answer}.split('####')[-1] | trim"
        shape.is_worked = True


def _as_the_prompt_words_them(shape: Shape, name: str, cells: list[Any], prompt: str) -> None:
    """Answers of 0 and 1, or false and true, where the prompt asks for words such as no and yes."""
    spelt, words = {as_text(cell).strip().lower() for cell in cells}, set(re.findall(r"\w+", prompt.lower()))
    if spelt not in ({"0", "1"}, {"false", "true"}) or spelt <= words:
        return
    asked = [pair for pair in _OPPOSITES if words.issuperset(pair)]
    if len(asked) == 1:
        (no, yes), truth = asked[0], max(spelt)
        shape.derive[name] = f"'{yes}' if {writing.expression(name)} | string | trim | lower == '{truth}' else '{no}'"
        shape.notes.append(f"In {name!r}, {truth} is taken to mean {yes}. If it means {no}, swap them in `derive`.")


def _decimal_commas(shape: Shape, name: str, cells: list[Any]) -> None:
    texts = [as_text(cell).strip() for cell in cells]
    if _all(texts, _CONTINENTAL.fullmatch) and any(map(_DECIMAL_COMMA.search, texts)):
        digits = f"({writing.expression(name)} | string).strip(' %€')"
        shape.derive[name] = f"{digits} | replace('.', '') | replace(',', '.')"
        shape.notes.append(f"{name!r} has decimal commas, so 3,75 is taken as 3.75, and 1.500 as 1500.")


def _multiple_choice(shape: Shape, columns: dict[str, list[Any]], answers: list[Any], prompt: str) -> None:
    assert shape.expected
    derive = {}
    for name, cells in list(columns.items()):
        if all(_have(cell, "stem", "choices") for cell in cells) and "choices" not in columns:  # As in ARC.
            derive["choices"] = f"{writing.expression(name)}.choices"
            if ".stem" not in prompt and ".choices" not in prompt:
                derive[name] = f"{writing.expression(name)}.stem"
            columns = columns | {"choices": [cell["choices"] for cell in cells]}
    listed = next((name for name in columns if names.words(name) in _OPTION_LISTS), None)
    if listed and all(isinstance(cell, dict) or is_rows(cell) for cell in columns[listed]):
        _with_own_labels(shape, listed, columns[listed], answers)
    elif listed and all(isinstance(cell, list) and 1 < len(cell) <= len(ascii_uppercase) for cell in columns[listed]):
        _with_letters(shape, [listed], columns[listed], answers)
    elif len(apart := _option_columns(columns)) > 1:
        _with_letters(shape, apart, list(zip(*(columns[name] for name in apart), strict=True)), answers)
    if shape.options:
        shape.derive |= derive


def _option_columns(columns: Collection[str]) -> list[str]:
    marks = {name: found[1] or found[2] for name in columns if (found := _OPTION_COLUMN.fullmatch(names.words(name)))}
    in_order = sorted(marks, key=marks.__getitem__)
    spelt = "".join(marks[name] for name in in_order)
    return in_order if any(run.startswith(spelt) for run in ("abcdefghij", "0123456789", "123456789")) else []


def _with_own_labels(shape: Shape, name: str, cells: list[Any], answers: list[Any]) -> None:
    assert shape.expected
    options = writing.expression(name)
    if all(_have(cell, "label", "text") for cell in cells):
        labels = [cell["label"] for cell in cells]
        over, label, text = f"text in {options}.text", f"{options}.label[loop.index0]", "text"
    elif all(_each_has(cell, "label", "text") for cell in cells):
        labels = [[item["label"] for item in cell] for cell in cells]
        over, label, text = f"option in {options}", "option.label", "option.text"
    else:
        labels = [list(cell) if isinstance(cell, dict) else [] for cell in cells]
        over, label, text = f"label, text in {options}.items()", "label", "text"
    pairs = zip(answers, labels, strict=True)
    if not all(isinstance(own, list) and (is_blank(answer) or answer in own) for answer, own in pairs):
        return
    runs = {"".join(map(as_text, own)) for own in labels}
    numbered = {run for run in runs if "123456789".startswith(run)}
    if numbered and all(ascii_uppercase.startswith(run) for run in runs - numbered) and runs != numbered:
        # ARC numbers the options of a few rows. As labels, those would be confused with the numbers in a reply.
        letters, answer = ascii_uppercase[: max(map(len, runs))], writing.expression(shape.expected)
        shape.derive[shape.expected] = f"'{letters}'[{answer} | int - 1] if {answer} | int else {answer}"
        label, labels = f"'{letters}'[loop.index0]", [list(letters)]
    every_label = sorted({as_text(each) for own in labels for each in own})
    shape.options = AnswerOptions([name], every_label, _loop(over, label, text))


def _with_letters(shape: Shape, columns: list[str], options: Sequence[Sequence[Any]], answers: list[Any]) -> None:
    """The options are shown under letters, so the answer must be a letter too."""
    assert shape.expected
    letters = ascii_uppercase[: max(map(len, options))]
    answer, spelt = writing.expression(shape.expected), list(map(writing.expression, columns))
    texts = [as_text(cell).strip() for cell in answers]
    are_options = all(cell in own for cell, own in zip(answers, options, strict=True))
    are_numbers = all(text.isdecimal() and len(text) < 3 and int(text) <= len(letters) for text in texts)
    are_letters = _all(texts, lambda text: text.strip("()").upper() in list(letters))
    are_sets = _all(texts, lambda text: re.fullmatch(rf"[{letters}](?:[,; ]*[{letters}])*", text))
    if not (are_options or are_numbers or are_letters or are_sets):
        return
    if are_numbers and not are_options:
        from_one = "0" not in texts and (str(len(letters)) in texts or names.words(columns[0]).endswith("1"))
        shape.derive[shape.expected] = f"'{letters}'[{answer} | int{' - 1' if from_one else ''}]"
        shape.notes.append(f"In {shape.expected!r}, {int(from_one)} is taken to mean the first option.")
    elif are_options and not are_letters:
        if are_numbers:
            shape.notes.append(
                f"Each answer in {shape.expected!r} is taken as an option's text. If it is the option's place, from 0,"
                f" derive it as \"'{letters}'[{answer} | int]\"."
            )
        listed = spelt[0] if len(columns) == 1 else f"[{', '.join(spelt)}]"
        shape.derive[shape.expected] = f"'{letters}'[{listed}.index({answer})]"
        shape.derive |= dict(zip(columns, spelt, strict=True))  # Or they would be hidden with the answer.
    if len(columns) == 1:
        template = _loop(f"option in {spelt[0]}", f"'{letters}'[loop.index0]", "option")
    else:
        template = "\n".join(f"{letter}. {writing.field(name)}" for letter, name in zip(letters, columns, strict=True))
    several = not (are_numbers or are_options) and any(len(re.findall(r"\w", text)) > 1 for text in texts)
    shape.options = AnswerOptions(columns, list(letters), template, several)


def _loop(over: str, label: str, text: str) -> str:
    return f"{{% for {over} %}}{{{{ {label} }}}}. {{{{ {text} }}}}\n{{% endfor %}}"
