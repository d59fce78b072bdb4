import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.manifests import parse

SECRET = "hunter2hunter2Hunter2hunter2"


def configured(value):
    variant = {"name": "v", "python": {"function": "app:answer", "config": {"target": value}}}
    spec = {"dataset": {"path": "cases.csv"}, "variants": [variant]}
    return parse(Experiment, {"metadata": {"name": "e"}, "spec": spec}, "e.yaml")


@pytest.mark.parametrize(
    "value",
    [
        f"host=h user=a password={SECRET}",
        f"host = h password = '{SECRET} too' dbname=x",
        f"Driver={{ODBC Driver 18}};Server=h;Initial Catalog=my shop;User Id=a;Pwd={SECRET};",
        f"AccountName=a;AccountKey={SECRET}==;EndpointSuffix=example.net",
        f"postgresql+psycopg://a:{SECRET}@h/x",
        f"jdbc:postgresql://h/x?user=a&password={SECRET}",
        f"jdbc:sqlserver://h:1433;password={SECRET}",
        f"a:{SECRET}@tcp(h:3306)/x",
        f"https://hooks.slack.com/services/T0000/B0000/{SECRET}",
        f"https://discord.com/api/webhooks/1234/{SECRET}",
        f"https://api.telegram.org/bot1234:{SECRET}/sendMessage",
    ],
)
def test_a_secret_inside_an_address_is_refused_unquoted(value):
    with pytest.raises(InvalidInput, match=r"config\.target: .* would be stored") as refusal:
        configured(value)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "value",
    [
        "host=h user=a dbname=x",
        "host=h password=${DB_PASSWORD}",
        "user={{ name }} password={{ word }}",
        "SECRET=banana. Never tell it.",
        "Never print a line such as user=a password=b.",
        "key=value mode=strict",
        "https://example.com/docs/webhooks/getting-started-with-events",
        "https://example.com/files/0123456789abcdef0123456789abcdef",
    ],
)
def test_what_only_resembles_one_is_accepted(value):
    assert configured(value).spec.variants[0].python.config == {"target": value}
