"""Damaged, nested and huge input gives a result or a clear refusal."""

import json
import zipfile

import pyarrow.parquet
import pytest

from bakeoff.importing.converting import convert
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.checks import schemas
from bakeoff_runners.datasets import load_cases, packed
from tests import fuzzing
from tests.runners.scoring import case, scoring
from tests.runners.test_datasets import read_file, workbook

pytestmark = pytest.mark.filterwarnings("ignore:Possible:FutureWarning")


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_input(target, tmp_path):
    outcomes = {fuzzing.accepts(target, seed, tmp_path) for seed in range(80)}
    assert outcomes == ({True} if target == "outputs" else {True, False}), "the sample itself must be valid"


SETTINGS = [
    ("description=caf\udce9", "not UTF-8"),
    ("variants.v.chat.prompt=a {{ " + "9" * 5000 + " }}", "template cannot be read"),
    ("metrics.regex.regex.pattern=a{99999999999}", "not a regular expression"),
    ("metrics.regex.regex.pattern=" + "(" * 5000, "not a regular expression"),
    ("metrics.text.extract.path=" + "(" * 5000, "nested too deeply"),
    ("metrics.json.json.schema.$schema=5", "not a JSON Schema"),
    ("metrics.json.json.schema={$ref: '#/a/b', a: 1}", "not a JSON Schema"),
    ("metrics.json.json.schema={unevaluatedProperties: false, allOf: [patternProperties: {(a+)+$: {}}]}", "a group"),
    ("search.space={chat.temperature: {min: -1e308, max: 1e308}}", "too many steps"),
    ("search.space={chat.temperature: {values: [" + "1," * 10_001 + "]}}", "over 10,000 values"),
    ("schedule=* * * * * *", "write five cron fields"),
    ("dataset.encoding=rot13", "not an encoding"),
]


@pytest.mark.parametrize(("setting", "message"), SETTINGS, ids=[ascii(setting[:50]) for setting, _ in SETTINGS])
def test_a_setting_is_refused(setting, message, tmp_path):
    with pytest.raises(InvalidInput, match=message):
        fuzzing.validate(fuzzing.saved(tmp_path, fuzzing.MANIFEST), [setting])


def test_rows_with_columns_of_their_own_fill_no_huge_table(tmp_path):
    rows = [{f"column{number}": 1} for number in range(10_000)]
    spec = ExperimentSpec(dataset={"cases": rows}, variants=[{"name": "v", "anchor": "oracle"}])
    with pytest.raises(InvalidInput, match="with 10,000 columns, is over the limit"):
        load_cases(spec, [], tmp_path)


def test_a_text_that_is_packed_once_counts_in_every_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "MAX_SIZE", 2**20)
    pyarrow.parquet.write_table(pyarrow.table({"q": ["a" * 10_000] * 200}), tmp_path / "f.parquet")
    with zipfile.ZipFile(workbook(tmp_path / "f.xlsx"), "a") as file:
        file.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 10_000}</t></si></sst>")
        file.writestr("xl/worksheets/0.xml", '<row><c t="s"><v>0</v></c></row>' * 200)
    for name in ("f.parquet", "f.xlsx"):
        with pytest.raises(InvalidInput, match="unpacked, is over the limit"):
            read_file(tmp_path / name)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tests": [{"vars": {name: list("0123456789") for name in "abcd"}}] * 2000}, "over 1,000,000 values"),
        ({"tests": [{"metadata": {f"key{number}": 1}} for number in range(3000)]}, "over 1,000,000 values"),
        ({"prompts": ["Hi"] * 900, "providers": ["openai:m"] * 900}, "over 200 variants"),
        ({"kind": "ExperimentSet", "spec": {"task": "Go", "teams": [{}] * 20_000}}, "over 1,000 things"),
    ],
)
def test_an_import_that_multiplies_is_refused(config, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InvalidInput, match=message):
        convert(tmp_path / "config.json", None, None, tmp_path)


@pytest.mark.parametrize(
    ("metric", "output"),
    [
        ({"json": {"schema": {"items": {"$ref": "#"}}}}, "[" * 400 + "]" * 400),
        ({"json": {"schema": {"multipleOf": 0.5}}}, "9" * 400),
        ({"exact": {}, "extract": {"path": "ceil(to_number(a))"}}, '{"a": "inf"}'),
    ],
    ids=["deep", "large", "infinite"],
)
async def test_an_output_cannot_escape_its_zero_by_breaking_the_check(metric, output):
    async with scoring(metric) as score:
        assert (await score(output, case("1")))["m"].value == 0


async def test_a_schema_is_stopped_with_no_ref_too(monkeypatch):
    monkeypatch.setattr(schemas, "SECONDS", 0.05)
    branch = {"$schema": "https://json-schema.org/draft/2020-12/schema", "items": {"$dynamicRef": "#x"}, "minItems": 1}
    async with scoring({"json": {"schema": {"$dynamicAnchor": "x", "anyOf": [branch, branch]}}}) as score:
        assert "took over" in (await score("[" * 40 + "]" * 40))["m"].reason
