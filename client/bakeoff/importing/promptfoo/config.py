"""A promptfoo config: each prompt with each provider becomes a variant, each test a case, and assertions metrics."""

import itertools
import re
from collections import defaultdict

from bakeoff.authoring import writing
from bakeoff.importing import nunjucks, rendering, variants
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping
from bakeoff.importing.promptfoo.assertions import Assertions
from bakeoff.importing.promptfoo.files import Files
from bakeoff.importing.promptfoo.metrics import build_metrics
from bakeoff.importing.promptfoo.prompts import Prompt, read_prompts
from bakeoff.importing.promptfoo.providers import Provider, read_providers
from bakeoff.importing.promptfoo.tests import Test, read_tests
from bakeoff.importing.promptfoo.variants import Variants
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.experiment import MAX_VARIANTS

_KNOWN = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "evaluateOptions")
# These change nothing that is sent or scored.
_IGNORED = ("$schema", "assertionTemplates", "definitions", "outputPath", "outputs", "sharing", "tags", "metadata")
_REQUEST_VARIABLE = re.compile(r"_(URL|HOST|ENDPOINT|REGION|TEMPERATURE|MAX_TOKENS|TOP_P)$")
_MOST_SLICES, _MOST_SLICE_VALUES = 8, 20
_MOST_TURNS = 100


def convert(config: Json, files: Files, prompt: str | None, result: Conversion) -> None:
    result.fields(config, "the config", (*_KNOWN, *_IGNORED))
    if steering := [name for name in mapping(config.get("env"), "`env`") if _REQUEST_VARIABLE.search(name)]:
        raise InvalidInput(f"`env` sets {steering[0]}, which changes the requests. Put it in the provider's `config`.")
    tests = read_tests(config, files, result)
    variables = list({name: None for test in tests for name in test.variables})
    given = {"raw": prompt} if prompt else config.get("prompts")
    if prompt and config.get("prompts"):
        result.lose("prompts", "--prompt takes their place")
    if given is None:
        result.change("prompts", "there is none, so the variables alone are sent; give one with --prompt")
        given = {"raw": writing.fields(variables)}
    prompts = read_prompts(given, tests, files, result)
    providers = read_providers(config.get("providers") or config.get("targets"), files, result)
    if len(prompts) * len(providers) > MAX_VARIANTS:
        raise InvalidInput(f"its prompts and providers give over {MAX_VARIANTS} variants. Split it.")
    named = {name for each in prompts.values() for name in rendering.names_in(each.template or "")}
    columns = [*variables, *sorted(named - {*variables, rendering.CONVERSATION})]
    tests = _with_earlier_turns(tests, list(prompts.values()), result)
    cases = _cases(tests, columns)
    built = _variants(prompts, providers, Variants(tests, cases, variables, files, result))
    assertions = Assertions(variables, list(prompts.values()), list(providers.values()), files, result)
    dataset = _add_metadata(tests, cases)
    metrics = build_metrics(tests, cases, assertions, result)
    if any("python" in each for each in (*built, *metrics)):
        _add_columns_for_code(tests, cases, variables)
    if not any(cases):
        cases = [{"test": number} for number in range(1, len(cases) + 1)]
    options = result.fields(config.get("evaluateOptions"), "evaluateOptions", ("repeat", "maxConcurrency", "cache"))
    # promptfoo gives a Python provider one call at a time, so its code need not be thread-safe.
    workers = [each.config.get("workers", 1) for each in providers.values() if each.function]
    concurrency = options.get("maxConcurrency") or min(workers, default=None)
    spec = {
        "description": config.get("description"),
        "repeats": options.get("repeat"),
        "limits": concurrency and {"concurrency": concurrency},
        "defaults": _take_defaults(built),
        "variants": built,
        "metrics": metrics,
        "dataset": dataset | {"cases": cases},
    }
    result.spec = {name: value for name, value in spec.items() if value}


def _cases(tests: list[Test], columns: list[str]) -> list[Json]:
    """promptfoo fills in a variable that a test lacks with nothing."""
    cases = [dict.fromkeys(columns, "") | test.variables for test in tests]
    _add_column(cases, variants.PREFIX, [test.options.get("prefix") or "" for test in tests])
    _add_column(cases, variants.SUFFIX, [test.options.get("suffix") or "" for test in tests])
    return cases


def _add_columns_for_code(tests: list[Test], cases: list[Json], variables: list[str]) -> None:
    _add_column(cases, variants.UNSET, [[name for name in variables if name not in test.variables] for test in tests])
    _add_column(cases, variants.EARLIER, [test.earlier for test in tests])
    _add_column(cases, variants.TRANSFORM, [test.transforms for test in tests])
    _add_column(cases, variants.METADATA, [test.metadata for test in tests])


def _add_column(cases: list[Json], name: str, cells: list[object]) -> None:
    if any(cell not in ("", [], {}) for cell in cells):
        for case, cell in zip(cases, cells, strict=True):
            case[name] = cell


def _variants(prompts: dict[str, Prompt], providers: dict[str, Provider], builder: Variants) -> list[Json]:
    found: dict[str, Json] = {}
    for (label, prompt), (model, provider) in itertools.product(prompts.items(), providers.items()):
        if "prompts" in provider.entry and not prompt.is_among(list(map(str, listed(provider.entry["prompts"])))):
            continue
        with_model = model if len(prompts) == 1 else f"{label[:24]}-{model}"
        name = writing.slug(label if len(providers) == 1 else with_model, "variant", found)
        try:
            found[name] = {"name": name} | builder.variant(prompt, provider)
        except (Unconvertible, nunjucks.NunjucksError) as error:
            builder.result.lose(f"{provider.where} with {label}", str(error))
    if not found:
        raise InvalidInput("no prompt with a provider could be converted.")
    return list(found.values())


def _take_defaults(built: list[Json]) -> Json | None:
    """Moves a model's settings out of the chat variants, if they all have the same."""
    chats = [each["chat"] for each in built if "chat" in each]
    settings = [{key: value for key, value in chat.items() if key not in ("prompt", "messages")} for chat in chats]
    if not chats or any(each != settings[0] for each in settings):
        return None
    for chat, key in itertools.product(chats, settings[0]):
        del chat[key]
    return {"chat": settings[0]}


def _add_metadata(tests: list[Test], cases: list[Json]) -> Json:
    """Adds the tests' metadata as columns. Returns the dataset's `slices`: the columns with a few plain values."""
    slices = []
    for key in {key: None for test in tests for key in test.metadata}:
        values = [test.metadata.get(key, "") for test in tests]
        name = writing.unused(key, cases[0])
        _add_column(cases, name, values)
        plain = key != "description" and not any(isinstance(value, list | dict) for value in values)
        if plain and 1 < len(set(values)) <= _MOST_SLICE_VALUES:
            slices.append(name)
    return {"slices": slices[:_MOST_SLICES]} if slices else {}


def _with_earlier_turns(tests: list[Test], prompts: list[Prompt], result: Conversion) -> list[Test]:
    """The tests that become cases. No case may depend on another, so each holds its conversation's earlier turns."""
    if not any(prompt.reads_conversation for prompt in prompts):
        return tests
    if result.lost_a_test:
        raise InvalidInput("a prompt reads `_conversation`, and a turn of it would be missing. Mend that test.")
    if any(test.options.get("disableConversationVar") for test in tests):
        raise InvalidInput("a prompt reads `_conversation`. Import tests with `disableConversationVar` apart.")
    conversations: dict[str, list[Test]] = defaultdict(list)
    for test in tests:
        turns = conversations[repr(test.metadata.get("conversationId"))]
        if len(turns) == _MOST_TURNS:
            raise InvalidInput(f"a conversation has over {_MOST_TURNS} turns. Split it with `metadata.conversationId`.")
        test.earlier = list(map(_turn, turns))
        turns.append(test)
    result.change("tests", "a case plays its conversation from the start, and its cost and latency cover every turn")
    if not all(prompt.reads_conversation for prompt in prompts):
        return tests
    result.change("tests", "a turn with no assertion is no case of its own, unless it ends its conversation")
    return [test for turns in conversations.values() for test in turns if test.assertions or test is turns[-1]]


def _turn(test: Test) -> Json:
    others = {
        variants.PREFIX: test.options.get("prefix"),
        variants.SUFFIX: test.options.get("suffix"),
        variants.METADATA: test.metadata,
    }
    return {"vars": test.variables} | {name: value for name, value in others.items() if value}
