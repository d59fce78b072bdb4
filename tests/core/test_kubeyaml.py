import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bakeoff_core import kubeyaml
from bakeoff_core.digests import whole_floats_as_ints
from bakeoff_core.errors import InvalidInput

fuzz = settings(derandomize=True, deadline=None, database=None, max_examples=200)
texts = st.text() | st.text("01.e-+_xonyY~: \n#<=", max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e15, 1e15) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=8,
)


def load(text):
    [document] = kubeyaml.load_all(text, "f.yaml")
    return document


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "y": True,
        "No": False,
        "on": True,
        "oN": "oN",
        "~": None,
        "": None,
        "'y'": "y",
        "!!str 1": "1",
        "1e-3": 0.001,
        "1.0": 1,
        "1_000": 1000,
        "010": 8,
        "08": 8,
        "0x1F": 31,
        "0o17": 15,
        "1e999": "1e999",
        "1:30": "1:30",
        "2024-01-01": "2024-01-01",
        "=": "=",
        "{a: n, 2: 3}": {"a": False, "2": 3},
    }.items(),
)
def test_values_mean_what_they_do_to_kubectl(text, value):
    assert repr(load(f"a: {text}")["a"]) == repr(value)


def test_aliases_are_copies_and_merge():
    document = load("a: &a {p: [1], q: 2}\nb: {<<: *a, q: 3}\nc: *a")
    assert document["b"] == {"p": [1], "q": 3}
    assert document["c"] == document["a"]
    assert document["c"]["p"] is not document["a"]["p"]


def test_empty_documents_are_left_out():
    assert kubeyaml.load_all("---\n# nothing\n---\na: 1\n---\n", "f") == [{"a": 1}]


def test_json_with_escaped_emoji():
    value = {"a": "😀", "b": "\\ud83d\\ude00"}
    assert load(json.dumps(value, indent="\t")) == value


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20))
CHAIN = "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(200))
REFUSED = {
    "duplicate": ("a: 1\nb: 2\na: 3", "f.yaml, line 3: the key 'a' is already on line 1"),
    "flow nesting": ("[" * 1_000_000, "nested over 64|nesting depth"),
    "block nesting": ("- " * 1_000_000, "nested over 64"),
    "nesting by aliases": (CHAIN, "nested over 64"),
    "laughs": (LAUGHS, "aliases expand"),
    "cycle": ("&a [*a]", "no &a ends before"),
    "huge": ("a" * (kubeyaml.MAX_SIZE + 1), "16 MiB"),
    "template": ("prompt: {{ question }}", "quote a value that starts with a brace"),
    "tab": ("a:\n\tb: 1", "line 2.*not tabs"),
    "no-break space": ("a:\xa01\nb: 2", "Line 1 has a no-break space"),
    "control": ("a: 1\nb: \x1b", r"line 2.*\\x1b"),
    "tag": ("a: !!python/name:len ''", "tag"),
    "nan": ("a: .nan", "quote it"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        load(text)


def test_dumps_are_readable():
    assert kubeyaml.dump({"z": "é\nb\n", "n": ["1e-3", "1:30"]}) == 'z: |\n  é\n  b\n"n":\n- "1e-3"\n- \'1:30\'\n'


@fuzz
@given(st.lists(st.dictionaries(texts, values, max_size=3), max_size=2))
def test_a_dump_reads_back(documents):
    text = kubeyaml.dump_all(documents)
    assert repr(kubeyaml.load_all(text, "f")) == repr(whole_floats_as_ints(documents))
    assert list(yaml.safe_load_all(text)) == documents


@fuzz
@given(st.lists(st.sampled_from([*"[]{}:,-?|>'\"#\n\t \\\ud800", "&a ", "*a ", "<<: ", "!!int ", "a: ", "1", "---\n"])))
def test_any_text_gives_json_or_a_refusal(pieces):
    try:
        documents = kubeyaml.load_all("".join(pieces), "f")
    except InvalidInput:
        return
    assert json.loads(json.dumps(documents, allow_nan=False)) == documents


def test_an_indent_pasted_from_a_web_page_is_named():
    with pytest.raises(InvalidInput, match="Line 3 has a no-break space"):
        kubeyaml.load_all("spec:\n  a: 1\n\xa0 b:\n    - c\n  d: 2\n", "e.yaml")


def test_too_many_values_are_refused_before_all_are_read():
    with pytest.raises(InvalidInput, match="over 1,000,000 values"):
        kubeyaml.load_all("[" + "1," * 8_000_000 + "never closed", "f")
