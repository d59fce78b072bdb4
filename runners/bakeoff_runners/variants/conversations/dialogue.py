"""Asks a variant of any kind for one reply after another, and makes one output of them."""

import secrets
from collections import Counter
from collections.abc import Sequence
from math import fsum
from statistics import fmean

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output, Usage
from bakeoff_core.spec import Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import FIRST_TOKEN
from bakeoff_llm.protocol import text_of
from bakeoff_llm.thinking import joined
from bakeoff_runners.checks.outputs import ends_in_tool_calls
from bakeoff_runners.context import Context
from bakeoff_runners.templates import Template
from bakeoff_runners.text.values import as_text, is_blank
from bakeoff_runners.variants.base import Producer
from bakeoff_runners.variants.conversations.user import UserModel
from bakeoff_runners.variants.turn import Turn
from bakeoff_runners.variants.validation import VariantChecker

# What a function, a command or a service finds among its columns.
MESSAGES, CONVERSATION_ID = "messages", "conversation_id"


def offer_conversation(variant: Variant, checker: VariantChecker) -> None:
    """Lets its templates name the conversation. bakeoff's own kinds send that to their models themselves."""
    if variant.models:
        return
    if taken := {MESSAGES, CONVERSATION_ID}.intersection(checker.visible):
        raise InvalidInput(
            f"spec.dataset: with `user`, {variant.name} is given the conversation as {min(taken)!r}, and the dataset "
            "has a column of that name. Rename it, or list it in `dataset.hidden`."
        )
    checker.visible = [*checker.visible, MESSAGES, CONVERSATION_ID]


def check_conversation_is_sent(variant: Variant, checker: VariantChecker) -> None:
    if variant.facts.needs_columns_named and not variant.models and MESSAGES not in checker.named:
        raise InvalidInput(
            f"spec.variants.{variant.name}.{variant.kind}: it is never sent what the simulated user says. Put "
            '"{{ messages }}" in `body`. For a service that keeps the history itself, put '
            '"{{ messages[-1].content }}" and "{{ conversation_id }}" there.'
        )


class Dialogue:
    """A Producer of whole conversations, around one that gives single replies."""

    def __init__(self, reply: Producer, variant: Variant, context: Context) -> None:
        assert context.spec.user
        self._reply, self._models, self._user = reply, context.models, UserModel(context.spec.user)
        self._variant_opens = _has_first_message(variant)
        self._reads_columns = not variant.models
        # A template shows only the columns that it names. Code would see the user's part, and need not ask for it.
        part = Template(context.spec.user.instructions).columns if variant.facts.is_own_code else ()
        self._withheld = {*context.spec.dataset.hidden, *part}
        self._reads: dict[str, str] = {}  # Each is told once, so it must outlast a conversation that goes missing.

    async def __call__(self, case: Case, repeat: int) -> Output:
        whole, name = Output(latency=0.0), secrets.token_hex(16)
        measures: list[dict[str, float]] = []
        for number in range(self._user.settings.max_turns):
            is_last = False
            if number or not self._variant_opens:
                text, is_last = await self._user.next_message(self._models, case, whole.conversation)
                if not text:
                    break
                _add_message(whole, text)
            reply = await self._reply(self._turn(case, whole, name), repeat)
            self._reads |= reply.reads
            if not whole.conversation:
                _add_message(whole, text_of(reply.trajectory[0]["content"]) if reply.trajectory else "")
            _add_reply(whole, reply)
            measures.append(reply.measures)
            if is_last or reply.error is not None or is_blank(reply.value) or _waits_for_tools(reply):
                break
        whole.measures = _over_all(measures)
        whole.reads, self._reads = self._reads, {}
        return whole

    def _turn(self, case: Case, whole: Output, name: str) -> Turn:
        messages = [said | {"content": as_text(said["content"])} for said in whole.conversation]
        inputs = {column: cell for column, cell in case.inputs.items() if column not in self._withheld}
        if self._reads_columns:
            inputs |= {MESSAGES: messages, CONVERSATION_ID: name}
        key = f"{case.key}:{len(messages)}"  # What is stored for one turn is not for the next.
        later = messages[1:] if self._variant_opens else messages
        return Turn(case.id, key, inputs, group=case.group, later=later, trajectory=whole.trajectory)


def _has_first_message(variant: Variant) -> bool:
    if chat := variant.chat:
        return bool(chat.prompt or chat.prompt_file or (chat.messages and chat.messages[-1].role == "user"))
    return bool(variant.team and variant.team.task)


def _waits_for_tools(reply: Output) -> bool:
    """Its output is a list of calls that nobody runs."""
    return isinstance(reply.value, list) and ends_in_tool_calls(reply)


def _add_message(whole: Output, text: str) -> None:
    whole.conversation.append({"role": "user", "content": text})
    whole.trajectory.append({"role": "user", "content": text})


def _add_reply(whole: Output, reply: Output) -> None:
    whole.trajectory += _new_steps(reply.trajectory, whole)
    if reply.error is None:
        said = {"role": "assistant", "content": as_text(reply.value)}
        if _gist(whole.trajectory[-1]) != _gist(said) and not _waits_for_tools(reply):
            whole.trajectory.append(said)
        whole.conversation.append({"role": "assistant", "content": reply.value})
    whole.value, whole.error = reply.value, reply.error
    whole.latency = None if whole.latency is None or reply.latency is None else whole.latency + reply.latency
    whole.usage.add(reply.usage)
    for model, usage in reply.by_model.items():
        whole.by_model.setdefault(model, Usage()).add(usage)
    whole.calls += reply.calls
    whole.truncated |= reply.truncated
    whole.unknown |= reply.unknown
    whole.notes = reply.notes | {name: note for name, note in whole.notes.items() if note == notes.YES}
    whole.models = sorted({*whole.models, *reply.models})
    whole.thinking = joined([whole.thinking, reply.thinking])


def _over_all(turns: Sequence[dict[str, float]]) -> dict[str, float]:
    """A measure that one turn lacks is unknown for the conversation."""
    known = [name for name in turns[0] if all(name in turn for turn in turns)]
    return {name: (fmean if name == FIRST_TOKEN else fsum)([turn[name] for turn in turns]) for name in known}


def _new_steps(steps: Sequence[Json], whole: Output) -> list[Json]:
    """An app may report the earlier turns again. Only what is known already is left out, so no call is lost."""
    latest, gists = _gist(whole.conversation[-1]), list(map(_gist, steps))
    times_said = list(map(_gist, whole.conversation)).count(latest)
    places = [at for at, gist in enumerate(gists) if gist == latest][:times_said]
    start = places[-1] if places else 0
    known, spoken = Counter(map(_gist, whole.trajectory)), set(map(_gist, whole.conversation))
    new = []
    for at, (step, gist) in enumerate(zip(steps, gists, strict=True)):
        is_repeated = at < start or step.get("role") in ("system", "developer")
        if is_repeated and known[gist]:
            known[gist] -= 1
        elif not (step.get("role") == "user" and gist in spoken):
            new.append(step)
    return new


def _gist(said: Json) -> str:
    return digest(said.get("role"), said.get("content") or "", said.get("tool_calls") or [])
