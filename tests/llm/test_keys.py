"""No part of a key is left in a text."""

import pytest

from bakeoff_llm import keys

CASES = {
    "one ends where another starts": (["Bearer planted", "planted-value"], "Bearer planted-value", "[hidden]"),
    "one inside another": (["planted", "a-planted-value"], "(a-planted-value)", "([hidden])"),
    "one that overlaps itself": (["abcabcabc"], "abcabcabcabc!", "[hidden]!"),
    "one inside an unknown key": (["planted"], "key sk-ab-planted-value is wrong", "key [hidden] is wrong"),
    "one that starts an unknown key": (["sk-known"], "sk-known-and-longer", "[hidden]"),
    "one that a URL escapes in part": (["plan/ted+7="], "?sig=plan/ted%2b7%3D&a", "?sig=[hidden]&a"),
    "one that is escaped twice": (["plan/ted"], "plan%252Fted", "[hidden]"),
    "one that was given escaped": (["plan%2Fted"], "plan/ted", "[hidden]"),
    "one in JSON": (["plan/ted+7"], r'"plan\/ted\u002B7"', '"[hidden]"'),
    "one in HTML": (["plan&ted/7"], "plan&amp;ted&#x2F;7", "[hidden]"),
    "a login in base64": ([], "Basic Ym9iOnBsYW50ZWQ= or Basic accounts", "Basic [hidden] or Basic accounts"),
    "two apart": (["first", "second"], "first, second and first", "[hidden], [hidden] and [hidden]"),
    "long ones before an unknown key": (["x" * 3000], f"{'x' * 3000} sk-abcdefghij end", "[hidden] [hidden] end"),
    "one across the limit": (["planted-value"], f"{'.' * 995}planted-value", f"{'.' * 995}[hidd..."),
    "one far past the limit": (["planted-value"], f"{'.' * 9000}planted-value", f"{'.' * 1000}..."),
}


@pytest.mark.parametrize(("known", "text", "shown"), CASES.values(), ids=CASES)
def test_every_part_of_every_key_is_hidden(monkeypatch, known, text, shown):
    monkeypatch.setattr(keys, "_handed_out", set())
    for key in known:
        monkeypatch.setenv("GIVEN", key)
        keys.read_key("GIVEN", "The test")
    assert keys.scrub(text) == shown
