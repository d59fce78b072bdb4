# ruff: noqa: F401, F811 - Fixtures are imported.
"""Files as people download and save them, and rows that are copies."""

import gzip
import http.server
import json
import os
import threading
import zipfile
from contextlib import contextmanager

import pytest
from PIL import Image

from bakeoff_core.analysis.layout import Layout
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.datasets import load_cases, packed, sources
from tests.runners.test_datasets import CSV, ROWS, load, workbook

JSONL = "\n".join(map(json.dumps, ROWS))
NESTED = [{"q": row["q"], "all": [{"a": row["a"]}]} for row in ROWS]
BODY = CSV.partition("\n")[2]


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("f.jsonl.gz", JSONL, {}),
        ("f.csv.gz", CSV, {}),
        ("f.json", json.dumps({"tags": ["a"], "examples": ROWS}), {}),
        ("f.json", json.dumps({"train": [{"q": 1}], "test": {"data": ROWS}}), {"rows": "test.data"}),
        ("f.json", json.dumps({"data": NESTED}), {"rows": "data[].all"}),
        ("f.csv", BODY, {"columns": ["q", "a"]}),
        ("f.csv", CSV, {"columns": ["q", "a"]}),
        ("f.csv", f"Cases for March\n{CSV}", {}),
        ("f.csv", CSV.replace("q,a", "q,A"), {}),
        ("f.csv", CSV.replace("NA,", "q,a\nNA,"), {}),
    ],
)
def test_a_file_gives_the_cases_of_its_clean_form(tmp_path, load, name, text, settings):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    assert load(path=name, expected="a", **settings) == load(cases=ROWS, expected="a")


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("f.csv", "Who?,me\nWhy?,no\nHow?,me\n", {}, "line 1 looks like a case.*`columns`"),
        ("f.csv", f"{CSV}Total,3\n", {}, "line 5: 'Total' looks like a row of totals"),
        ("f.csv", f"q,a\n(text),(code)\n{BODY}", {}, "line 2 looks like a row of units"),
        ("f.csv", f"{CSV}Why?,#N/A\n", {}, "line 5: #N/A is a spreadsheet's error"),
        ("f.csv", f"{CSV}#NAME?,b\nWhy?,#NAME?\n", {"expected": "a"}, "line 6: the answer is #NAME"),
        ("f.csv", BODY, {"columns": ["q"]}, "line 1: 2 cells, but `columns` has 1"),
        ("f.csv", CSV, {"sheet": "s"}, "`sheet` does not apply"),
        ("f.json", json.dumps({"train": ROWS, "test": ROWS}), {}, "lists under train, test. Name one with `rows`"),
        ("f.json", json.dumps({"train": ROWS}), {"rows": "trian"}, "Did you mean 'train'"),
        ("f.jsonl", JSONL, {"derive": {"b": "a.text"}}, "line 1: 'b' cannot be derived"),
    ],
)
def test_what_may_not_be_a_case_is_refused(tmp_path, load, name, text, settings, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInput, match=message):
        load(path=name, **settings)


def test_gzip_is_refused_past_the_limit_or_cut_short(tmp_path, load, monkeypatch):
    monkeypatch.setattr(packed, "MAX_SIZE", 2**20)
    whole = gzip.compress(b"q\n" * 2**20)
    for content, message in ((whole, "unpacked, is over the limit of 1 MiB"), (whole[:99], "cut short")):
        (tmp_path / "f.csv.gz").write_bytes(content)
        with pytest.raises(InvalidInput, match=message):
            load(path="f.csv.gz")


def test_a_stray_quote_joins_no_rows_of_a_tsv(tmp_path, load):
    texts = ['"Open', "Plain", 'Shut"', '"Hi" she said']
    (tmp_path / "f.tsv").write_text("q\ta\n" + "".join(f"{text}\tx\n" for text in texts))
    assert {case.inputs["q"] for case in load(path="f.tsv")[1]} == set(texts)
    (tmp_path / "f.tsv").write_text('q\ta\n"Two\nlines"\tx\n')
    assert [case.inputs["q"] for case in load(path="f.tsv")[1]] == ["Two\nlines"]


def edited_workbook(path, old, new):
    with zipfile.ZipFile(workbook(path, [["q", "a"], ["One", "x"], ["Two", ""]])) as file:
        parts = {name: file.read(name).decode() for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, text in parts.items():
            file.writestr(name, text.replace(old, new))


def test_a_sheet_is_chosen_and_merged_cells_have_their_value(tmp_path, load):
    workbook(tmp_path / "f.xlsx", [["Notes"], ["none"]], [["q", "a"], *(row.values() for row in ROWS)])
    assert load(path="f.xlsx", sheet="s1") == load(cases=ROWS)
    edited_workbook(
        tmp_path / "f.xlsx", "</sheetData>", '</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells>'
    )
    assert [case.inputs["a"] for case in load(path="f.xlsx")[1]] == ["x", "x"]


CELL, ROW = '<c t="inlineStr"><is><t>x</t></is></c>', '<row><c t="inlineStr"><is><t>Two'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (CELL, '<c r="B2" t="e"><v>#N/A</v></c>', "cell B2 holds an error"),
        (CELL, '<c r="B2"><f>1+1</f><v></v></c>', "cell B2 holds a formula that was never calculated"),
        (ROW, ROW.replace("<row>", '<row r="3" hidden="1">'), "row 3 is hidden"),
    ],
)
def test_what_a_sheet_does_not_show_as_a_value_is_refused(tmp_path, load, old, new, message):
    edited_workbook(tmp_path / "f.xlsx", old, new)
    with pytest.raises(InvalidInput, match=message):
        load(path="f.xlsx")


def test_a_prompt_never_says_null_for_a_key_that_a_row_lacks(tmp_path):
    (tmp_path / "f.jsonl").write_text('{"Q": "a", "hint": "b"}\n{"Q": "c"}\n')

    def cases(prompt):
        variant = {"name": "v", "chat": {"model": "m", "prompt": prompt}}
        return load_cases(ExperimentSpec(dataset={"path": "f.jsonl"}, variants=[variant]), [], tmp_path)[1]

    with pytest.raises(InvalidInput, match="line 2: 'hint' has no value"):
        cases("{{ q }} {{ hint }}")
    assert {case.inputs["q"] for case in cases("{{ q }}{% if hint %} {{ hint }}{% endif %}")} == {"a", "c"}


def test_images_are_found_beside_the_data_file_and_equal_ones_are_copies(tmp_path, load):
    (tmp_path / "data").mkdir()
    for name, colour in (("a", "red"), ("b", "red"), ("c", "blue")):
        Image.new("RGB", (2, 2), colour).save(tmp_path / f"data/{name}.png")
    (tmp_path / "data/f.csv").write_text("id,photo\na,a.png\nb,b.png\nc,c.png\n")
    groups = {case.id: case.group for case in load(path="data/f.csv", id="id", images=["photo"])[1]}
    assert groups["a"] == groups["b"] != groups["c"]


@contextmanager
def serving(answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status = answer(self)
            body = CSV.encode() if status == 200 else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_signed_url_is_sent_as_it_is_written(load, monkeypatch):
    path = "/a%2Fb/f.csv?key=c%2Fd%3D%7E"
    monkeypatch.setenv("SIGNATURE", path.partition("?")[2])
    with serving(lambda request: 200 if request.path == path else 403) as address:
        assert load(url=address + path) == load(cases=ROWS)
        assert load(url=address + "/a%2Fb/f.csv?${SIGNATURE}") == load(cases=ROWS)


def test_a_busy_server_is_asked_again(load, monkeypatch):
    monkeypatch.setattr(sources, "RETRY_WAITS", (0, 0, 0), raising=False)
    statuses = iter([503] * 4)
    with serving(lambda _: next(statuses, 200)) as address:
        assert load(url=f"{address}/f.csv") == load(cases=ROWS)
    with serving(lambda _: 503) as address, pytest.raises(InvalidInput, match="HTTP 503"):
        load(url=f"{address}/f.csv")


def test_the_proxy_of_the_environment_is_used(load, monkeypatch):
    with serving(lambda _: 403) as origin, serving(lambda _: 200) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert load(url=f"{origin}/f.csv") == load(cases=ROWS)


def test_a_public_bucket_needs_no_credentials(load, monkeypatch, tmp_path):
    pytest.importorskip("s3fs")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving(lambda request: 403 if "Authorization" in request.headers else 200) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        assert load(url="s3://bucket/f.csv") == load(cases=ROWS)


def units(cases):
    return len({case.group or case.id for case in cases})


@pytest.mark.parametrize(
    ("row", "settings", "count"),
    [
        (lambda n: {"q": n % 3}, {}, 3),
        (lambda n: {"q": f"{n % 3}{' ' * n}"}, {}, 3),
        (lambda n: {"ticket": n, "q": n % 3}, {"id": "ticket"}, 3),
        (lambda n: {"id": n, "q": n % 3}, {}, 3),
        (lambda n: {"q": n % 3, "a": n}, {"expected": "a"}, 3),
        (lambda n: {"q": n % 3, "language": n % 2}, {"slices": ["language"]}, 6),
        (lambda n: {"id": n, "language": n % 2, "a": 1}, {"id": "id", "slices": ["language"], "expected": "a"}, 12),
        (lambda n: {"id": n, "other_output": n % 2, "a": 1}, {"expected": "a"}, 12),
        (lambda n: {"ticket": f"Where is my order {n % 2}"}, {}, 2),
        (lambda n: {"q": "", "a": 1}, {"expected": "a"}, 12),
        (lambda n: {"q": (n + 1) // 2 if n < 6 else n, "g": n // 2}, {"group": "g"}, 4),
        (lambda n: {"q": "Sum it up.", "g": f"The long text of document {n // 2}"}, {"group": "g"}, 6),
    ],
)
def test_copies_are_one_unit_in_any_order_of_rows(load, row, settings, count):
    rows = list(map(row, range(12)))
    cases = load(cases=rows, **settings)[1]
    assert units(cases) == count
    assert [case.group for case in load(cases=rows[::-1], **settings)[1]] == [case.group for case in cases]


def test_no_copy_is_in_the_holdout(tmp_path):
    spec = ExperimentSpec(
        dataset={"cases": [{"id": n, "q": n % 10} for n in range(50)], "id": "id"},
        variants=[{"name": "v", "chat": {"model": "m", "prompt": "{{ q }}", "temperature": 0}}],
        metrics=[{"name": "says", "regex": {"pattern": "x"}}],
        search={"space": {"chat.temperature": {"values": [0, 1]}}, "holdout": 0.3, "variant": "v"},
    )
    cases = load_cases(spec, [], tmp_path)[1]
    layout = Layout(spec, len(cases), ((at, case.group, {}) for at, case in enumerate(cases)))
    searched, held = ({cases[at].inputs["q"] for at in part} for part in (layout.search, layout.holdout))
    assert (len(searched), len(held)) == (7, 3)


def test_ids_keys_and_the_digest_are_those_of_the_first_release(load):
    assert (
        load(cases=ROWS, expected="a")[0].digest
        == "sha256:e8fc8ee1fb120467329e38e06d5b0edda4502304b694b9d052bf189fcfaeb3b8"
    )
    assert {(case.id, case.key) for case in load(cases=[{"q": 1}] * 2)[1]} == {
        ("db167f7da949b4e6-2", "db167f7da949b4e61571f0a7fd3e820a-2"),
        ("db167f7da949b4e6", "db167f7da949b4e61571f0a7fd3e820a"),
    }
