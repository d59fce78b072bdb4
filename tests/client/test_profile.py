# ruff: noqa: F401 - Fixtures are imported.
import json

import pytest

from tests.client.authoring import here, write
from tests.client.commandline import bakeoff, printed_json

KINDS = {
    "number": ["1,000", "$5", "-2.5", "7"],
    "label": ["yes", "no", "yes", "no"],
    "text": ["007", "One two.", "Three", "NA"],
    "object": ['{"a": 1}', {"a": 2}, "", None],
    "list": ["['a']", ["b"], "[]", '["c"]'],
    "messages": [[{"role": "user", "content": "Hi"}]] * 4,
    "image": ["a.png", "b.JPG", "data:image/png;base64,AA==", "c.webp"],
    "empty": ["", None, " ", ""],
}


def test_each_type_is_told():
    rows = (json.dumps(dict(zip(KINDS, cells, strict=True))) for cells in zip(*KINDS.values(), strict=True))
    columns = printed_json("profile", write("rows.jsonl", "\n".join(rows)))["columns"]
    assert [column["kind"] for column in columns] == list(KINDS)


def test_roles_balance_duplicates_and_every_malformed_row():
    text = "Ticket ID,text,Label\n1,a b,Yes\n2,a b,no\n3,c, d,no\n4,e f,yes\n5,g\n6,h i,no\n7,h i,no\n"
    found = printed_json("profile", write("rows.csv", text))
    assert [column["role"] for column in found["columns"]] == ["id", "input", "expected"]
    assert found["columns"][2]["labels"] == {"no": 3, "Yes": 1, "yes": 1}
    assert (found["duplicates"], found["conflicts"], found["spellings"]) == (
        [[2, 3], [7, 8]],
        [[2, 3]],
        [["Yes", "yes"]],
    )
    assert [fault.split(":")[0] for fault in found["malformed"]] == ["rows.csv, line 4", "rows.csv, line 6"]


def test_cells_cannot_steer_the_terminal():
    assert "\x1b" not in bakeoff("profile", write("rows.csv", "q\x1b[2J,label\nx,\x1b[31m\ny,\x1b[31m\n")).output


@pytest.mark.parametrize(("text", "cause"), [("a,b\n", "no rows"), ("a,a\n1,2\n", "2 columns are named")])
def test_a_table_that_cannot_be_read_is_refused(text, cause):
    assert cause in bakeoff("profile", write("rows.csv", text), status=2).stderr


def test_banking77(shared_data):
    found = printed_json("profile", str(shared_data / "labelled" / "banking77_test.csv"))
    assert (found["rows"], list(found["columns"][1]["labels"].values())) == (3080, [40] * 77)


@pytest.mark.parametrize(
    ("names", "chosen"), [(["gold_sources", "answer"], "answer"), (["answer", "gold_answer"], "gold_answer")]
)
def test_the_likeliest_name_holds_the_answers(names, chosen):
    columns = printed_json("profile", write("rows.csv", f"question,{','.join(names)}\nWhy?,a,b\n"))["columns"]
    assert [column["name"] for column in columns if column["role"] == "expected"] == [chosen]
