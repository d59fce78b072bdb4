import base64
import functools
import hashlib
import http.server
import io
import json
import threading
import tracemalloc
import zipfile
from types import SimpleNamespace

import msgspec
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.dataset import TableSource
from bakeoff_runners.datasets import load_cases, read_table
from bakeoff_runners.worker.preparation import upload

ROWS = [{"q": "café, 5 €", "a": "007"}, {"q": "NA", "a": "no"}, {"q": "None", "a": "no"}]
CSV = 'q,a\n"café, 5 €",007\nNA,no\nNone,no\n'
FILES = {
    "plain.csv": CSV.encode(),
    "typed.csv": 'q, a\n"café, 5 €", 007\nNA, no\nNone, no'.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "wide.csv": CSV.encode("utf-16"),
    "excel.csv": "Report;\r\n;\r\nq;a\r\ncafé, 5 €;007\r\n;\r\nNA;no\r\nNone;no\r\n".encode(),
    "rows.jsonl": "\n\n".join(map(json.dumps, ROWS)).encode(),
    "rows.json": json.dumps({"version": 1, "cases": ROWS}).encode(),
    "rows.yaml": "- {q: 'café, 5 €', a: 007}\n- {q: NA, a: no}\n- {q: None, a: no}".encode(),
    "rows.parquet": b"",
}


@pytest.fixture
def load(tmp_path):
    def load(**dataset):
        spec = ExperimentSpec(dataset=dataset, variants=[{"name": "v", "anchor": "oracle"}])
        return load_cases(spec, ["absent"], tmp_path)

    return load


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_cases(tmp_path, load, name):
    (tmp_path / name).write_bytes(FILES[name])
    if name.endswith("parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / name)
    assert read_file(tmp_path / name) == ROWS
    snapshot, cases = load(path=name, expected="a")
    assert (snapshot, cases) == load(cases=ROWS[::-1], expected="a")
    assert snapshot.majority == "no"
    assert all((list(case.inputs), list(case.hidden)) == (["q"], ["a"]) for case in cases)


@pytest.mark.parametrize(("encoding", "word"), [("windows-1252", "5 €"), ("cp1251", "привет"), ("shift_jis", "日本")])
def test_a_code_page_is_named_and_never_guessed(tmp_path, load, encoding, word):
    (tmp_path / "f.csv").write_bytes(("q\n" + "plain\n" * 5000 + f"see {word}\n").encode(encoding))
    with pytest.raises(InvalidInput, match=r"f.csv, line 5002: 'see .*' is not UTF-8. Save the file as UTF-8"):
        load(path="f.csv")
    assert {case.inputs["q"] for case in load(path="f.csv", encoding=encoding)[1]} == {"plain", f"see {word}"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
async def test_a_large_file_is_held_once(tmp_path, suffix):
    rows = (f"{number} {'parcel ' * 3000}" for number in range(1000))
    lines = ["q", *rows] if suffix == "csv" else [json.dumps({"q": row}) for row in rows]
    size = (tmp_path / f"f.{suffix}").write_text("\n".join(lines))
    spec = ExperimentSpec(dataset={"path": f"f.{suffix}"}, variants=[{"name": "v", "anchor": "oracle"}])
    sent = []

    async def send(message):
        sent.append(len(msgspec.json.encode(message)))

    tracemalloc.start()
    try:
        await upload(SimpleNamespace(send=send), *load_cases(spec, [], tmp_path))
        assert tracemalloc.get_traced_memory()[1] < 1.4 * size < 1.4 * sum(sent)
    finally:
        tracemalloc.stop()


def read_file(path):
    return read_table(TableSource(path=str(path)), path.parent)


def workbook(path, *sheets):
    numbers = range(len(sheets))
    with zipfile.ZipFile(path, "w") as file:
        listed = "".join(f'<sheet name="s{i}" sheetId="{i + 1}" r:id="r{i}"/>' for i in numbers)
        file.writestr("xl/workbook.xml", f"<workbook><sheets>{listed}</sheets></workbook>")
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        links = "".join(
            f'<Relationship Id="r{i}" Type="{kind}/worksheet" Target="worksheets/{i}.xml"/>' for i in numbers
        )
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        file.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        for i, rows in enumerate(sheets):
            cells = ("".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in row) for row in rows)
            body = "".join(f"<row>{row}</row>" for row in cells)
            file.writestr(f"xl/worksheets/{i}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")
    return path


def test_a_workbook_has_one_sheet_of_rows(tmp_path):
    table = [["Report"], [], ["q", "a"], *(row.values() for row in ROWS)]
    assert read_file(workbook(tmp_path / "f.xlsx", [], table)) == ROWS
    with pytest.raises(InvalidInput, match="has the sheets 's0', 's1'"):
        read_file(workbook(tmp_path / "f.xlsx", [["Notes"], ["none"]], table))


def test_a_far_cell_is_refused(tmp_path):
    with zipfile.ZipFile(workbook(tmp_path / "f.xlsx"), "a") as file:
        file.writestr("xl/worksheets/0.xml", '<worksheet><c r="XFD1"/><c r="A1048576"/></worksheet>')
    with pytest.raises(InvalidInput, match="reaches to cell XFD1048576"):
        read_file(tmp_path / "f.xlsx")


def test_csv_spectrum(shared_data):
    files = list((shared_data / "inputs/csv-spectrum").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        assert read_file(file) == json.loads(file.with_suffix(".json").read_text())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,q\n1,"a\nb"\n2,b,c\n', "line 4: 3 cells"),
        ("id,q\n1,a\n\n1,b\n", "line 4: the id '1' is already on line 2"),
        ('id,q\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("ids,q\n1,a\n", "spec.dataset.id: .*f.csv has no column 'id'. Did you mean 'ids'"),
        ("id,q\n", "has no rows"),
    ],
)
def test_refused(tmp_path, load, text, message):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        load(path="f.csv", id="id")


def test_new_rows_move_no_case_and_groups_stay_together(load):
    rows = [{"q": i % 50, "g": i % 10} for i in range(100)]
    few, all_ = load(cases=rows[:60], group="g")[1], load(cases=rows, group="g")[1]
    assert [case for case in all_ if case in few] == few
    assert len({case.key for case in all_}) == 100
    assert all(len({case.group for case in all_[i : i + 10]}) == 1 for i in range(0, 100, 10))


def test_images_and_turns(tmp_path, load):
    exif = Image.Exif()
    exif[0x0112] = 6
    keys = set()
    for colour in ("red", "blue"):
        Image.new("RGB", (2000, 1000), colour).save(tmp_path / "a.jpg", exif=exif)
        [case] = load(cases=[{"p": "a.jpg", "t": '["a", "b"]'}], images=["p"], turns="t")[1]
        keys.add(case.key)
    assert Image.open(io.BytesIO(base64.b64decode(case.inputs["p"].split(",")[1]))).size == (784, 1568)
    assert (case.inputs["t"], len(keys)) == (["a", "b"], 2)


def test_urls(tmp_path, load):
    (tmp_path / "f.csv").write_bytes(FILES["plain.csv"])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/f.csv?signature=secret"
        assert load(url=url, sha256=hashlib.sha256(FILES["plain.csv"]).hexdigest()) == load(cases=ROWS)
        with pytest.raises(InvalidInput, match=r"f.csv has the sha256"):
            load(url=url, sha256="0" * 64)
        with pytest.raises(InvalidInput, match=r"g.csv cannot be fetched \(HTTP 404"):
            load(url=url.replace("f.csv", "g.csv"))
        server.shutdown()


def test_cells_that_look_the_same_are_one_group_and_one_slice(load):
    rows = [{"q": number, "g": name} for number, name in enumerate(["café", " café ", "cafe\u0301"])]
    assert {(case.group, case.slices["g"]) for case in load(cases=rows, group="g", slices=["g"])[1]} == {("café",) * 2}


@pytest.mark.parametrize("named", ["utf-8", "windows-1252"])
@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_a_named_encoding(tmp_path, saved, named):
    (tmp_path / "f.csv").write_text("place\ncafé\n", encoding=saved)
    spec = ExperimentSpec(dataset={"path": "f.csv", "encoding": named}, variants=[{"name": "v", "anchor": "oracle"}])
    assert [case.inputs for case in load_cases(spec, [], tmp_path)[1]] == [{"place": "café"}]
