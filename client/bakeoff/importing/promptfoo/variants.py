"""A prompt with a provider, as a variant.

A `chat` or `http` variant is tried on every test, and kept only if it would send what promptfoo sends.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from bakeoff.authoring import writing
from bakeoff.importing import nunjucks, rendering, variants
from bakeoff.importing.conversion import Conversion, Unconvertible
from bakeoff.importing.documents import map_texts
from bakeoff.importing.promptfoo.files import Files
from bakeoff.importing.promptfoo.http import body_sent
from bakeoff.importing.promptfoo.prompts import Prompt
from bakeoff.importing.promptfoo.providers import Provider, read_provider
from bakeoff.importing.promptfoo.tests import Test
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_llm.faults import VariantError
from bakeoff_runners.templates import Template, check_template

_DUMPED_VALUE = re.compile(r'(?<=":)\s*\{\{([^{}|"]+)\|\s*dump\s*\}\}')
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_FIELD = re.compile(r"\{\{.*?\}\}")
_ROLES = ("system", "developer", "user", "assistant")


@dataclass
class Variants:
    tests: list[Test]
    cases: list[Json]  # One for each test. Columns are added as they are needed.
    variables: list[str]
    files: Files
    result: Conversion

    def variant(self, prompt: Prompt, provider: Provider) -> Json:
        if prompt.config and provider.chat:  # The prompt's config overrides the provider's.
            entry = provider.entry | {"config": provider.config | prompt.config}
            provider = read_provider(entry, provider.where, self.files, self.result)
        is_static = prompt.template is not None and not any(test.reads_in_a_run for test in self.tests)
        is_static = is_static and not prompt.reads_conversation
        transforms = provider.transforms or any(test.transforms for test in self.tests)
        if provider.http:
            if transforms or not is_static:
                raise Unconvertible("a function, a transform or a conversation needs a `python` variant, not `http`")
            return {"http": self._http(prompt.template or "", provider.http)}
        if provider.chat and prompt.template is not None:
            model = provider.chat["model"]
            sent = self._messages(prompt.template, model, provider.where)
            # Assertions expect tool calls and JSON replies in promptfoo's shape.
            reshaped = not provider.gives_text and any(test.assertions for test in self.tests)
            if is_static and not (transforms or reshaped) and (chat := self._chat(prompt.template, model, sent)):
                return {"chat": provider.chat | chat}
        config = _asking(prompt, provider) | {"variables": self.variables}
        return {"python": {"function": "bakeoff.importing.variants:answer", "config": config}}

    def _messages(self, template: str, model: str, where: str) -> list[list[Json] | None]:
        """The messages that promptfoo sends for each test, or None where it would fail to read them."""
        found: list[list[Json] | None] = []
        for test in self.tests:
            try:
                found.append(rendering.messages_in(test.prompt_text(template), model))
            except rendering.BadMessages as error:
                found.append(None)
                if len(found) == len(self.tests) and not any(found):
                    raise Unconvertible(f"once the prompt is filled in, {error}") from None
        if None in found:
            self.result.change(where, "a case whose variables break the prompt's JSON or YAML is an error")
        return found

    def _chat(self, template: str, model: str, sent: list[list[Json] | None]) -> Json | None:
        template = _as_jinja(_DUMPED_VALUE.sub(r'"{{\1}}"', template) if template.lstrip()[0] == "[" else template)
        try:
            messages = rendering.messages_in(template, model)
        except rendering.BadMessages:
            return None
        if any(each.keys() != {"role", "content"} or not isinstance(each["content"], str) for each in messages):
            return None
        if any(each["role"] not in _ROLES for each in messages):
            return None
        is_text = [each["role"] for each in messages] == ["user"]
        if is_text:
            messages[0]["content"] = self._with_affixes(messages[0]["content"])

        def send(case: Json) -> list[Json]:
            return [each | {"content": _template(each["content"], case).render(case)} for each in messages]

        if not self._sends(send, sent):
            return None
        return {"prompt": messages[0]["content"]} if is_text else {"messages": messages}

    def _http(self, template: str, http: Json) -> Json:
        values = [test.variables | {"prompt": test.prompt_text(template)} for test in self.tests]
        prompt = self._with_affixes(_as_jinja(template))
        found = {key: value for key, value in http.items() if key != "query"}
        found["url"] = self._url(http["url"], http.get("query", {}), values)
        if "body" in http:
            bodies = [body_sent(http["body"], each) for each in values]
            body = map_texts(http["body"], lambda text: _PROMPT.sub(lambda _: prompt, text))
            same = self._sends(lambda case: map_texts(body, lambda text: _template(text, case).value(case)), bodies)
            found["body"] = body if same else self._column("body", bodies)
        return found

    def _url(self, url: str, query: Json, values: list[Json]) -> str:
        def filled(template: str) -> str:
            """An `http` variant encodes each value itself."""
            plain = re.sub(r"\|\s*urlencode\s*(?=\}\})", "", template)
            texts = [nunjucks.render(plain, each) for each in values]
            return plain if texts == [plain] * len(texts) and "{" not in plain else self._column("url", texts)

        if "{%" in url:
            raise Unconvertible("its address has a tag; write a `python` variant")
        for template in _FIELD.findall(url):
            if "urlencode" not in template and any(set(nunjucks.render(template, each)) & {*"/&#"} for each in values):
                raise Unconvertible(f"{template} in its address holds /, & or #, which would be encoded here")
        url = _FIELD.sub(lambda field: filled(field[0]), url)
        for key, value in query.items():
            text = nunjucks.text_of(value)
            url += "&" if "?" in url else "?"
            url += f"{quote(key)}={filled(text)}" if "{" in text else urlencode({key: text})
        return url

    def _with_affixes(self, template: str) -> str:
        sides = (variants.PREFIX, variants.SUFFIX)
        before, after = (writing.field(column) if column in self.cases[0] else "" for column in sides)
        return before + template + after

    def _sends(self, send: Callable[[Json], Any], wanted: list[Any]) -> bool:
        try:
            pairs = zip(self.cases, wanted, strict=True)
            return all(nunjucks.stringify(send(case)) == nunjucks.stringify(each) for case, each in pairs)
        except (InvalidInput, VariantError):
            return False

    def _column(self, stem: str, cells: list[Any]) -> str:
        """The template that fills in a new column of these cells."""
        name = writing.unused(f"__{stem}", self.cases[0])
        for case, cell in zip(self.cases, cells, strict=True):
            case[name] = cell
        return writing.field(name)


def _as_jinja(source: str) -> str:
    return re.sub(r"(\| *)dump\b(?=[^{]{0,200}\}\})", r"\1tojson", source)


def _template(source: str, case: Json) -> Template:
    check_template(source, "the prompt", case)
    return Template(source)


def _asking(prompt: Prompt, provider: Provider) -> Json:
    """The config of `variants.answer`."""
    identity = {key: provider.entry[key] for key in ("id", "label") if key in provider.entry}
    config: Json = {"prompt": prompt.template}
    if prompt.function:
        config = {"promptFunction": prompt.function, "provider": identity, "promptConfig": prompt.config}
    if prompt.reads_conversation:
        config["conversation"] = True
    if provider.chat:
        config["chat"] = provider.chat
    if provider.function:
        config |= {"function": provider.function, "options": identity | {"config": provider.config}}
    if provider.parses_reply:
        config["reply"] = "json"
    if provider.chat and provider.tools:
        model = provider.chat["model"]
        shapes = {
            "function": "functions" in provider.config,
            "anthropic": "claude" in model,
            "gemini": "gemini" in model,
        }
        config["calls"] = next((shape for shape, applies in shapes.items() if applies), "openai")
    return config | ({"transforms": provider.transforms} if provider.transforms else {})
