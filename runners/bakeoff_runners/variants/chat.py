"""The `chat` variant."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import Chat, ModelSettings
from bakeoff_llm import Meter, Reply, check_model
from bakeoff_llm.apis.replay import carried_over
from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_llm.protocol import ChatRequest
from bakeoff_runners.checks.outputs import output_of
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Span
from bakeoff_runners.prompt_files import prompt_text
from bakeoff_runners.templates import Template, as_text, check_column
from bakeoff_runners.text.values import is_blank, parse_cell, parse_json, quoted
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer, Turn, message, without_images
from bakeoff_runners.variants.validation import VariantChecker

T = TypeVar("T")


class ChatRunner(KindRunner[Chat]):
    splits_thinking = True

    def check(self, chat: Chat, checker: VariantChecker, where: str) -> None:
        check_model(chat, checker.spec.budget, where)
        checker.template(chat.system, f"{where}.system", images=False)
        checker.template(chat.prompt, f"{where}.prompt")
        if chat.prompt_file:
            checker.template(checker.prompt_file(chat.prompt_file, f"{where}.promptFile"), chat.prompt_file)
        for at, each in enumerate(chat.messages or ()):
            checker.template(each.content, f"{where}.messages[{at}].content", images=each.role == "user")
        if chat.messages == []:
            raise InvalidInput(f"{where}.messages: list at least one message.")
        if chat.history:
            check_column(chat.history, f"{where}.history", checker.visible, checker.hidden)
        if chat.replay:
            check_column("messages", f"{where}.replay", checker.visible, checker.hidden)
            if chat.history or checker.spec.dataset.turns:
                unused = "`history`" if chat.history else "`dataset.turns`"
                raise InvalidInput(f"{where}.replay: it sends only the captured messages. Remove {unused}.")
        if chat.response_schema is not None and "response_format" in chat.extra:
            raise InvalidInput(f"{where}: set `responseSchema` or `extra.response_format`, not both.")
        asks = chat.prompt or chat.prompt_file or any(each.role == "user" for each in chat.messages or ())
        if chat.examples and not asks:
            raise InvalidInput(f"{where}.examples: worked examples need a prompt to be shown in.")

    def open(self, chat: Chat, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return ChatVariant(chat, context, examples)

    async def forecast(self, chat: Chat, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        return await sizer.of_model_calls([chat], partial(sizer.listen, ChatVariant(chat, sizer.context, examples)))


class ChatVariant:
    def __init__(self, chat: Chat, context: Context, examples: Sequence[Case] = ()) -> None:
        self._chat, self._models, self._dataset = chat, context.models, context.spec.dataset
        prompt = prompt_text(chat.prompt_file, context.folder, context.snapshot) if chat.prompt_file else chat.prompt
        written = [("system", chat.system), *((each.role, each.content) for each in chat.messages or ())]
        templates = [(role, Template(text)) for role, text in (*written, ("user", prompt)) if text is not None]
        opening = next((at for at, (role, _) in enumerate(templates) if role in ("user", "assistant")), len(templates))
        self._instructions, self._conversation = templates[:opening], templates[opening:]
        asked = [template for role, template in templates if role == "user"]
        self._examples = [
            (
                example,
                message("user", asked[-1], example.inputs, self._dataset.images),
                {"role": "assistant", "content": as_text(example.columns.get(self._dataset.expected or ""))},
            )
            for example in examples
        ]
        self._asks_case = bool(asked and asked[-1].columns)
        self._replay_settings = lru_cache(maxsize=256)(self._settings_under)

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if self._chat.replay:
            return await self._replay(case, meter, trajectory)
        messages = self._render(self._instructions, case)
        prompt = self._render(self._conversation, case)
        if self._examples or len(prompt) > 2:
            question = next((each for each in reversed(prompt) if each["role"] == "user"), None)
            messages += self._examples_for(case, question)
            prompt = self._without_own_answer(prompt, question)
        if self._chat.history:
            messages += _cell(case, self._chat.history, list[Json], "a list of messages") or ()
        if isinstance(case, Turn):
            trajectory += [] if case.later else map(without_images, prompt[-1:])
            return self._only_turn(await self._ask(messages + prompt + case.later, meter), trajectory)
        if not self._dataset.turns:
            return self._only_turn(await self._ask(messages + prompt, meter), trajectory)
        scripted = _cell(case, self._dataset.turns, list[str | Json], "a list of the user's turns") or []
        turns = [[{"role": "user", "content": turn} if isinstance(turn, str) else turn] for turn in scripted]
        if not (turns := [prompt, *turns] if prompt else turns):
            raise Unavailable(f"BadCase: {self._dataset.turns!r} is empty, so there is nothing to say")
        for turn in turns:
            messages += turn
            trajectory += map(without_images, turn)
            reply = await self._ask(messages, meter)
            messages.append(reply.message)
            trajectory.append(reply.message)
        return self._value(reply)

    def _examples_for(self, case: Case, question: Json | None) -> Iterator[Json]:
        """A case is never shown its own answer, nor that of a copy or of another in its group."""
        for example, asked, answer in self._examples:
            related = example.id == case.id or (case.group is not None and example.group == case.group)
            if not related and not (self._asks_case and asked == question):
                yield from (asked, answer)

    def _without_own_answer(self, prompt: list[Json], question: Json | None) -> list[Json]:
        """The same for examples that are written out in `messages`, as in a search's best.yaml."""
        own: set[int] = set()
        for at, ((_, template), (next_role, _)) in enumerate(pairwise(self._conversation)):
            if self._asks_case and not template.columns and next_role == "assistant" and prompt[at] == question:
                own |= {at, at + 1}
        return [said for at, said in enumerate(prompt) if at not in own]

    def _render(self, templates: Sequence[tuple[str, Template]], case: Case) -> list[Json]:
        return [message(role, template, case.inputs, self._dataset.images) for role, template in templates]

    async def _ask(self, messages: list[Json], meter: Meter) -> Reply:
        return await self._models.chat(self._chat, messages, meter=meter, response_schema=self._chat.response_schema)

    def _only_turn(self, reply: Reply, trajectory: list[Json]) -> Any:
        if reply.tool_calls:
            trajectory.append(reply.message)
        return self._value(reply)

    def _value(self, reply: Reply) -> Any:
        if self._chat.response_schema is None or reply.tool_calls:
            return output_of(reply.message)
        try:
            return parse_json(reply.text)
        except ValueError as error:
            fault = "stopped at `maxTokens`" if reply.finish_reason == "length" else error
            raise VariantError(f"UnreadableReply: the reply {fault}: {quoted(reply.text, 200)}") from None

    async def _replay(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if not (messages := _cell(case, "messages", list[Json], "a list of messages")):
            raise Unavailable("BadCase: it has no `messages` to replay")
        if self._instructions:
            kept = [each for each in messages if each.get("role") not in ("system", "developer")]
            messages = self._render(self._instructions, case) + kept
        fields = case.inputs.get("request")
        fields = fields if isinstance(fields, dict) else {}
        tools = None if "tools" in self._chat.extra else _cell(case, "tools", list[Json], "a list of tools")
        request, extra = carried_over(ChatRequest(messages, tools), fields, self._chat)
        limit = fields.get("max_completion_tokens") or fields.get("max_tokens")
        captured = {"temperature": fields.get("temperature"), "maxTokens": limit, "extra": extra}
        reply = await self._models.chat(
            self._replay_settings(msgspec.json.encode(captured)),
            request.messages,
            meter=meter,
            tools=request.tools,
            response_schema=self._chat.response_schema,
        )
        return self._only_turn(reply, trajectory)

    def _settings_under(self, captured: bytes) -> ModelSettings:
        """The variant's own settings, over those of a captured request."""
        under, own = msgspec.json.decode(captured), self._chat.settings().written()
        if "temperature" in self._chat.extra:
            del under["temperature"]
        try:
            return ModelSettings.model_validate(under | own | {"extra": under["extra"] | self._chat.extra})
        except ValueError:
            raise Unavailable("BadCase: its `request` has a temperature or a token limit that is not valid") from None


def _cell(case: Case, column: str, kind: type[T], described: str) -> T | None:
    """A cell that is wrong is the dataset's fault, so its case is missing and not an error."""
    if is_blank(cell := case.inputs.get(column)):
        return None
    try:
        return msgspec.convert(parse_cell(cell), kind)
    except ValueError:
        raise Unavailable(f"BadCase: the column {column!r} must hold {described}, as JSON") from None
