import pytest

import bakeoff
from bakeoff_core.errors import InvalidInput
from bakeoff_llm.faults import VariantError
from bakeoff_runners.templates import Template, check_template

ROW = {"a": "{{ b }}", "b": [1, None, "é"], "My col": True, "items": 3, "range": "r", "order": {"items": [2]}}


@pytest.mark.parametrize(
    ("source", "text", "columns"),
    [
        ("{{ a }} {{b}}\n", '{{ b }} [1, null, "é"]\n', {"a", "b"}),
        ("{{ a | trim }} {{b}}\n", '{{ b }} [1, null, "é"]\n', {"a", "b"}),
        ('{{ case["My col"] }} {{ case.items }}', "true 3", {"My col", "items"}),
        ("{{ range | upper }} {{ order.items }}", "R [2]", {"range", "order"}),
        ("{% for case in order['items'] %}{{ case.real }}{% endfor %}", "2", {"order"}),
        ('{"x": {{ a | tojson }}}', '{"x": "{{ b }}"}', {"a"}),
        ("{{ true }}", "true", set()),
    ],
)
def test_renders_once_and_knows_its_columns(source, text, columns):
    assert (Template(source).render(ROW), Template(source).columns) == (text, columns)


def test_a_column_may_be_named_case():
    assert Template('{{ case }} {{ case["a"] }}').render({"case": "x", "a": "y"}) == "x y"


@pytest.mark.parametrize("source", ["{{ nope }}", "{{ order.nope }}", "{{ a.__class__.__mro__ }}", "{{ b.append(1) }}"])
def test_undefined_and_unsafe_are_errors(source):
    with pytest.raises(VariantError, match="TemplateError"):
        Template(source).render(ROW)


@pytest.mark.parametrize("source", ["/{{ q }}", "/{{ q | trim }}", "/{{ q | urlencode }}"])
def test_url_values_are_encoded_once(source):
    assert Template(source, url=True).render({"q": "a/b&c é"}) == "/a%2Fb%26c%20%C3%A9"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ reveiw }}", "Did you mean 'review'"),
        ('{{ case["label"] }}', "'label' is hidden"),
        ("Rate {review}", r"Write \{\{ review \}\}"),
        ("{{ Ticket text }}", "line 1"),
    ],
)
def test_check_names_the_cause(source, message):
    with pytest.raises(InvalidInput, match=f"^here: .*{message}"):
        check_template(source, "here", ["review"], ["label"])


def test_check_allows_json_and_raw_braces():
    assert check_template('{"review": 1} {{review}} {% raw %}{review}{% endraw %}', "here", ["review"]) is None


def test_jinjas_functions_are_not_columns():
    template = Template("{% for i in range(2) %}{{ i }}{% endfor %}")
    assert (template.render({}), template.columns) == ("01", set())


DOUBLED = "{% set n = namespace(x=START) %}{% for i in range(60) %}{% set n.x = STEP %}{% endfor %}{{ n.x }}"
ENDLESS = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"


@pytest.mark.parametrize(
    "source",
    [
        ENDLESS,
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50) }}",
        "{% for i in range(99999) %}{% for j in range(99999) if false %}{% endfor %}{% endfor %}",
        "{% set text %}{% for i in range(99999) %}" + "x" * 200 + "{% endfor %}{% endset %}",
        *(DOUBLED.replace("START", "'x'").replace("STEP", step) for step in ("n.x ~ n.x", "n.x + n.x", "[n.x, n.x]")),
        DOUBLED.replace("START", "3").replace("STEP", "n.x * n.x"),
        "{{ 'x' * 10**12 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x' | center(999999999999) }}",
        "{{ a.ljust(999999999999) }}",
        "{{ '%999999999999s' % a }}",
        "{{ '{:>999999999999}'.format(a) }}",
        "{{ ('x' * 999999) | replace('x', 'y' * 999999) }}",
        "{{ range(99999) | join('y' * 9999999) }}",
        "{{ ('y' * 9999999).join('x' * 99999) }}",
        "{{ b | slice(999999999999) | list }}",
        "{{ range(10**12) | sum }}",
        "{{ lipsum(10**9) }}",
    ],
    ids=range(20),
)
def test_endless_work_and_huge_texts_are_stopped(source):
    with pytest.raises(VariantError, match=r"it was stopped|Range too big"):
        Template(source).render({"a": "x", "b": [1]})


def test_long_texts_and_ordinary_loops_are_within_the_limits():
    source = "{% for k, v in rows %}{{ loop.index }}/{{ loop.length }}{{ ',' if not loop.last }}{% endfor %}"
    assert Template(source).render({"rows": [[1, 2]] * 5000}).endswith("4999/5000,5000/5000")
    assert len(Template("{{ text | replace('a', 'bb') | trim }}").render({"text": "a " * 10**6})) == 3 * 10**6 - 1
    assert Template("{{ '%05d' % 7 }} {{ '{:>3}'.format(1) }} {{ '-'.join(['a', 'b']) }}").render({}) == "00007   1 a-b"


def test_validation_refuses_a_check_whose_template_has_no_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = {
        "dataset": {"cases": [{"said": "x"}]},
        "variants": [{"name": "logged", "recorded": {"column": "said"}}],
        "metrics": [{"name": "has", "contains": {"text": ENDLESS}}],
    }
    with pytest.raises(InvalidInput, match="it was stopped"):
        bakeoff.run({"name": "endless", **spec})
