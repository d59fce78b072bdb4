import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_runners.faults import VariantError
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
