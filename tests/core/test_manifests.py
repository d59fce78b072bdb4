import contextlib
import copy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.manifests import load_bundle, parse
from bakeoff_core.spec.paths import get_path, set_paths
from bakeoff_core.spec.resolve import resolve

TEXT = """\
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: demo}
spec:
  description: Is the café’s crème brûlée worth 5 €?
  dataset: {expected: label, cases: [{review: Good, label: positive, note: null}]}
  variants:
    - {name: short, chat: {model: m, prompt: "{{ review }}"}}
  metrics: [{name: accuracy, exact: {}}]
  gate: {rules: [{metric: accuracy, maxRegression: 0.1}]}
"""
OTHERS = """\
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: support}
spec: {model: m, questions: [{name: polite, ask: Polite}]}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: files}}
  - {apiVersion: bakeoff.dev/v1alpha1, kind: Trial, metadata: {name: t}, spec: {experiment: demo, variant: short}}
"""
[BODY] = kubeyaml.load_all(TEXT, "demo.yaml")


def parsed(changes):
    return parse(Experiment, set_paths(BODY, changes), "demo.yaml")


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "demo.yaml"
    path.write_text(TEXT)
    return path


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("spec.variants.short.chat.temprature", 0, "there is no such field. Did you mean 'temperature'?"),
        ("spec.variants.short.chat.max_tokens", 5, "there is no such field. Did you mean 'maxTokens'?"),
        ("spec.variants.short.temperature", 0, "there is no such field. It belongs under `chat`."),
        ("spec.variants.short.version", 1.5, "must be text, but is 1.5. Put it in quotes."),
        ("spec.variants.short.anchor", "oracel", "'oracel' is not a choice. Did you mean 'oracle'?"),
        ("spec.repeats", "3", "must be a whole number, but is '3'. Take the quotes off."),
        ("spec.repeats", True, "must be a whole number, but is true."),
        ("spec.repeats", 0, "should be greater than or equal to 1."),
        ("spec.suspend", 1, "must be true or false, but is 1."),
        ("spec.dataset", None, "this field is required."),
        ("spec.gate.rules.0.maxRegression", "lots", "must be a number, but is 'lots'. Or: 'lots' must be of the form"),
        ("metadata.name", "My Demo", "'My Demo' must be lower-case letters"),
        ("apiVersion", "bakeoff.dev/v1", "'bakeoff.dev/v1' is not the API of this bakeoff. Write `apiVersion: bakeoff"),
    ],
)
def test_a_refusal_names_file_field_and_fix(path, value, message):
    with pytest.raises(InvalidInput) as refusal:
        parsed({path: value})
    assert str(refusal.value).startswith(f"demo.yaml: {path}: {message}")
    assert "\n" not in str(refusal.value)


def test_null_is_unset_except_in_free_form_values():
    spec = parsed({"spec.repeats": None, "spec.seed": 2.0, "spec.runner.pod.labels.team": None}).spec
    assert (spec.repeats, spec.seed, spec.runner.pod.labels) == (1, 2, {})
    assert "repeats" not in spec.written()
    assert spec.dataset.cases[0]["note"] is None


def test_a_bad_parameter_is_explained():
    with pytest.raises(InvalidInput, match=r"spec.variants.short.chat.modle: .* 'model'"):
        resolve(parsed({}).spec, "short", {"chat.modle": "x"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(file, encoding):
    file.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert load_bundle([file]).experiments == [(parsed({}), file)]


def test_a_folder_gives_its_manifests_once(file):
    file.with_name("more.yml").write_text(OTHERS)
    file.with_name("cases.yaml").write_text("- {review: Good}")
    bundle = load_bundle([file.parent, file])
    assert [(experiment.name, path) for experiment, path in bundle.experiments] == [("demo", file)]
    assert list(bundle.judges) == ["support"]
    assert [trial.name for trial in bundle.trials] == ["t"]
    assert [other["kind"] for other in bundle.others] == ["ConfigMap"]


def test_overrides(file):
    [(experiment, _)] = load_bundle([file], {"spec.repeats": 2, "variants.short.chat.model": "new"}).experiments
    assert (experiment.spec.repeats, experiment.spec.variants[0].chat.model) == (2, "new")
    with pytest.raises(InvalidInput, match=r"--set spec.variants.shrot.version: .* 'short'"):
        load_bundle([file], {"variants.shrot.version": "1"})


REFUSED = {
    "kind": (TEXT.replace("Experiment", "Experimnt"), "Did you mean 'Experiment'"),
    "no kind": (TEXT.replace("kind", "Kind"), "no `kind`"),
    "group": (TEXT.replace("bakeoff.dev", "example.com"), "is not the API"),
    "twice": (f"{TEXT}---\n{TEXT}", "'demo' is already in"),
    "empty": ("# nothing", "holds no manifest"),
    "list": ("- a", "a manifest is a mapping"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_files(file, text, message):
    file.write_text(text)
    with pytest.raises(InvalidInput, match=message):
        load_bundle([file])


def test_a_missing_file_names_the_nearest(file):
    with pytest.raises(InvalidInput, match=r"no such file. Did you mean 'demo.yaml'"):
        load_bundle([file.with_name("demo.yml")])


def paths_in(value, prefix=""):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield f"{prefix}{key}"
        yield from paths_in(item, f"{prefix}{key}.")


fuzz = settings(derandomize=True, deadline=None, database=None, max_examples=200)
words = st.sampled_from(["name", "chat", "short", "0", "-1", "", "min", "exact"]) | st.text(max_size=3)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@fuzz
@given(st.sampled_from(list(paths_in(parsed({}).filled()))), values)
def test_any_value_is_refused_or_reads_back(path, value):
    try:
        experiment = parsed({path: value})
    except InvalidInput:
        return
    assert parse(Experiment, experiment.written(), "again").filled() == experiment.filled()


@fuzz
@given(st.sampled_from(list(paths_in(BODY))), st.lists(words, max_size=2), values)
def test_any_path_is_refused_or_set_in_a_copy(start, more, value):
    path, before = ".".join([start, *more]), copy.deepcopy(BODY)
    with contextlib.suppress(InvalidInput):
        assert get_path(set_paths(BODY, {path: value}), path) == value
    assert before == BODY


def test_a_setting_can_reach_a_judge():
    example = [Path(__file__).parents[2] / "examples/qa-judge"]
    [name] = load_bundle(example).judges
    bundle = load_bundle(example, {f"judges.{name}.model": "ollama/llama3.2", "seed": 7})
    assert (bundle.judges[name][0].spec.model, bundle.experiments[0][0].spec.seed) == ("ollama/llama3.2", 7)
    with pytest.raises(InvalidInput, match="no such Judge"):
        load_bundle(example, {"judges.other.model": "x"})
