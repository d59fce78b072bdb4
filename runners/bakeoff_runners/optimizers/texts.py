"""The texts that a search rewrites: where they start, what a rewrite must keep, and the parameters that set it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import resolve, searched_prompt_file, value_as_written
from bakeoff_core.spec.search import PROMPT_FILE
from bakeoff_runners.prompt_files import read_prompt_file
from bakeoff_runners.templates import Template, check_template

_PROMPT = "chat.prompt"
# Only these are prose. A proposer must never write a model's address, or the name of a key's variable.
_TEMPLATES = re.compile(
    r"chat\.(system|prompt|messages\.\d+\.content)|team\.(task|agents\.[^.]+\.system)|http\.body(\..+)?"
)
_PLAIN = re.compile(r"python\.config\..+|chat\.responseSchema\.(.+\.)?description")
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_COLUMN_TAG = re.compile(r"""\{\{\s*(\w+|case\["[^"\\]+"\])\s*\}\}""")
_PLACEHOLDER = re.compile(r"\{\{\s*[\w.]+\s*\}\}|\{\w+\}")


@dataclass(frozen=True)
class _Text:
    path: str
    start: str
    max_length: int
    key: str | None = None  # Where the path holds a mapping of texts.

    @property
    def is_template(self) -> bool:
        return bool(_TEMPLATES.fullmatch(self.path))

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys((_TAG if self.is_template else _PLACEHOLDER).findall(self.start)))


def prompt_in_file(spec: ExperimentSpec, folder: Path) -> str | None:
    """What the searched variant's `promptFile` holds."""
    return read_prompt_file(name, folder) if (name := searched_prompt_file(spec)) else None


class Texts:
    """Each text goes by its path. Raises InvalidInput for a space that holds anything else."""

    def __init__(
        self, spec: ExperimentSpec, prompt: str | None, visible: Collection[str], hidden: Collection[str]
    ) -> None:
        assert spec.search
        assert spec.searched
        self._spec, self._from_file, self._visible, self._hidden = spec, prompt is not None, visible, hidden
        self._texts: dict[str, _Text] = {}
        self.program: tuple[str, int] | None = None  # The empty mapping for a DSPy program's instructions, and a limit.
        chat = resolve(spec, spec.searched).chat
        for path, dimension in spec.search.space.items():
            assert dimension.text
            where, limit = f"spec.search.space.{path}", dimension.text.max_length
            if path == PROMPT_FILE:
                raise InvalidInput(f"{where}: name `chat.prompt` instead; it starts from the text of that file.")
            if not (_TEMPLATES.fullmatch(path) or _PLAIN.fullmatch(path)):
                raise InvalidInput(
                    f"{where}: this is not a text that an optimizer may rewrite. Name a prompt, a system message, "
                    "a team's task, or a text in python.config or http.body."
                )
            value = prompt if path == _PROMPT and self._from_file else value_as_written(spec, spec.searched, path)
            if path == _PROMPT and value is None and chat and (chat.messages or chat.replay):
                raise InvalidInput(f"{where}: the variant has no `prompt`. Name a message, as chat.messages.0.content.")
            if value is None or isinstance(value, str):
                self._texts[path] = _Text(path, value or "", limit)
            elif value == {} and path == "python.config.instructions":
                self.program = path, limit
            elif isinstance(value, dict) and value and all(isinstance(each, str) for each in value.values()):
                self.add(path, limit, value)
            else:
                raise InvalidInput(f"{where}: it holds {value!r:.60}, which is not text. Search it with tpe or grid.")
        for text in self._texts.values():
            if len(text.start) > text.max_length:
                raise InvalidInput(
                    f"spec.search.space.{text.path}: it starts at {len(text.start):,} characters. "
                    f"Raise `text.maxLength` from {text.max_length:,}."
                )

    def add(self, path: str, limit: int, texts: Mapping[str, str]) -> None:
        self._texts |= {f"{path}.{key}": _Text(path, texts[key], limit, key) for key in sorted(texts)}

    @property
    def start(self) -> dict[str, str]:
        return {name: text.start for name, text in self._texts.items()}

    @property
    def rules(self) -> str:
        """What a proposer is told, so that few of its proposals are rejected."""
        lines = []
        for name, text in self._texts.items():
            keep = f" It must keep these placeholders exactly as they are: {' '.join(text.placeholders)}"
            which = f" (which began as {text.start[:60]!r})" if len(self._texts) > 1 else ""
            limit = f"A new text for {name}{which} has at most {text.max_length} characters."
            lines.append(limit + (keep if text.placeholders else " It takes no placeholders."))
        return "\n".join(lines)

    def params(self, texts: Mapping[str, str]) -> Json:
        """Only what differs from the start, so that the start itself is the variant as written."""
        params: Json = {}
        for path in dict.fromkeys(text.path for name, text in self._texts.items() if texts[name] != text.start):
            parts = {text.key: texts[name] for name, text in self._texts.items() if text.path == path}
            params[path] = parts.get(None, parts)
        return params | {PROMPT_FILE: None} if self._from_file and _PROMPT in params else params

    def objection(self, texts: Mapping[str, str]) -> str | None:
        """Why a candidate may not be evaluated. It quotes nothing of the candidate, which may quote a case."""
        if texts.keys() != self._texts.keys():
            return f"The only texts are {', '.join(self._texts)}."
        for name, text in self._texts.items():
            if texts[name] != text.start and (fault := self._fault(text, texts[name])):
                return f"{name} {fault}."
        return None

    def _fault(self, text: _Text, new: str) -> str | None:
        if not new.strip():
            return "is empty, or the reply could not be read"
        if len(new) > text.max_length:
            return f"has {len(new):,} characters, and the limit is {text.max_length:,}"
        if not text.is_template:
            return _lost([each for each in text.placeholders if each not in new])
        # Jinja works out constants as it compiles, so a new expression could take any time or memory.
        if any(tag not in text.placeholders and not _COLUMN_TAG.fullmatch(tag) for tag in _TAG.findall(new)):
            return "adds template code; it may add only columns, as {{ name }}"
        try:
            before, after = Template(text.start).columns, Template(new).columns
        except InvalidInput:
            return "is not a valid template"
        if lost := _lost([f"{{{{ {column} }}}}" for column in sorted(before - after)]):
            return lost
        if hidden := after & set(self._hidden):
            return f"names the hidden column {min(hidden)!r}"
        if (after - before) & set(self._spec.dataset.images):
            return "adds an image"
        try:
            check_template(new, text.path, self._visible, self._hidden)
        except InvalidInput:
            return "names a column that the dataset lacks, or names one in single braces"
        return None


def _lost(placeholders: Sequence[str]) -> str | None:
    return f"loses {', '.join(placeholders)}" if placeholders else None
