import base64
import io
import random

import pytest
from typer.testing import CliRunner

from bakeoff.cli.cluster_commands import app
from bakeoff.cluster.packing import Choice
from bakeoff.cluster.rendering import render
from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput

CASES = "question,answer\nOne?,1\nTwo?,2\n"
CODE = {"name": "code", "python": {"function": "app:answer"}}
APP = "def answer(case, config): ...\n"
CHAT = {"model": "openai/any", "baseUrl": "http://127.0.0.1:9/v1"}


def resource(kind, spec, name="demo"):
    return {"apiVersion": "bakeoff.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def project(tmp_path):
    def write(files=None, /, *others, **spec):
        for name, content in ({"cases.csv": CASES, "app.py": APP} | (files or {})).items():
            (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        spec = {"dataset": {"path": "cases.csv", "expected": "answer"}, "variants": [CODE]} | spec
        manifest = tmp_path / "project" / "experiment.yaml"
        manifest.write_text(kubeyaml.dump_all([resource("Experiment", spec), *others]))
        return manifest

    return write


def seen_by_a_pod(objects, kind="Experiment"):
    """The spec and the working directory, after the trip through YAML."""
    objects = kubeyaml.load_all(kubeyaml.dump_all(objects), "rendered")
    maps = {each["metadata"]["name"]: each for each in objects if each["kind"] == "ConfigMap"}
    [spec] = [each["spec"] for each in objects if each["kind"] == kind]
    files = {}
    for source in spec.get("calibration", spec).get("files", ()):
        found, at = maps.get(source.get("configMap"), {}), f"{source['at']}/" if "at" in source else ""
        files |= {at + key: text.encode() for key, text in found.get("data", {}).items()}
        files |= {at + key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}
    return spec, files


def packed(manifest, **choice):
    return seen_by_a_pod(render([manifest], choice=Choice(**choice)).objects)[1]


def test_packs_what_code_imports_and_names_and_nothing_else(project):
    app_text = (
        "import helper\nfrom lib.deep import thing\n"
        "A, B, C = 'faq.json', 'docs', '.env'\n"
        "def answer(case, config): return open(f'prompts/{case}.txt'), open('credentials.json'), 'experiment.yaml'\n"
    )
    wanted = {"app.py": app_text, "helper.py": "import importlib\nimportlib.import_module('plugin')\n"}
    wanted |= dict.fromkeys(["plugin.py", "lib/deep.py", "lib/words.txt", "faq.json", "docs/a/b.md"], "")
    wanted |= dict.fromkeys(["prompts/short.txt", "index.bin", "checks.py"], "")
    unwanted = [".env", "docs/.git/config", "docs/prod.env", "docs/tls.key", "docs/results.md", "credentials.json"]
    unwanted += ["lib/__pycache__/deep.pyc", "docs/store/evidence.db", "docs/store/x", "unused.py", "notes.txt"]
    manifest = project(
        wanted | dict.fromkeys(unwanted, "private"),
        variants=[{"name": "code", "python": {"function": "app:answer", "config": {"index": "index.bin"}}}],
        metrics=[{"name": "own", "python": {"function": "checks:fine"}}],
    )
    (manifest.parent / "docs" / "link.txt").symlink_to(manifest.parent / ".env")
    assert set(packed(manifest)) == {*wanted, "cases.csv"}
    assert any("Left out credentials.json" in note for note in render([manifest]).notes)


def test_an_override_that_loosens_the_gate_is_marked(project):
    manifest = project(metrics=[{"name": "a", "exact": {}}], gate={"rules": [{"metric": "a", "atLeast": 0.5}]})
    for bar, notes in ((0.1, {"bakeoff.dev/loosened": "true"}), (0.9, None)):
        rendered = render([manifest], [f"gate.rules=[{{metric: a, atLeast: {bar}}}]"])
        assert rendered.objects[-1]["metadata"].get("annotations") == notes


def test_an_image_beside_the_data_file_is_packed_there(project):
    from PIL import Image

    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    files = {"data/cases.csv": "picture,answer\na.png,1\n", "data/a.png": picture.getvalue()}
    manifest = project(files, dataset={"path": "data/cases.csv", "expected": "answer", "images": ["picture"]})
    assert "data/a.png" in packed(manifest)


def test_include_and_exclude(project):
    manifest = project({"app.py": APP + "'docs'", "docs/a.md": "", "extra/b.txt": "", "extra/.env": ""})
    assert set(packed(manifest, include=["extra"], exclude=["docs/"])) == {"app.py", "cases.csv", "extra/b.txt"}
    for pattern in ("extra/.env", "nothing*", "../*"):
        with pytest.raises(InvalidInput, match="--include"):
            packed(manifest, include=[pattern])


@pytest.mark.parametrize(
    "content",
    [b"a\r\nb \r\n", b" a\n\n\n", "\ufeffé😀\u2028".encode(), "é".encode("utf-16"), b"\xe9", b"\0\x1b", b"no", b""],
)
def test_bytes_arrive_unchanged(project, content):
    assert packed(project({"app.py": APP + "'blob'", "blob": content}))["blob"] == content


def test_markup_that_json_would_swell_travels_as_binary(project):
    config_map, _ = render([project({"app.py": APP + "'a.html'", "a.html": "<b>&</b>"})]).objects
    assert (set(config_map["binaryData"]), set(config_map["data"])) == ({"a.html"}, {"app.py", "cases.csv"})


def test_splits_under_the_limit_and_refuses_what_cannot_fit(project):
    parts = {f"data/{n}.bin": random.Random(n).randbytes(400_000) for n in range(5)}
    objects = render([project({"app.py": APP + "'data'"} | parts)]).objects
    assert parts.items() <= seen_by_a_pod(objects)[1].items()
    assert sorted(len(each.get("binaryData", ())) for each in objects if each["kind"] == "ConfigMap") == [0, 1, 2, 2]
    with pytest.raises(InvalidInput, match=r"data/0\.bin has 1,100,000 bytes.*claim"):
        render([project({"app.py": APP + "'data'", "data/0.bin": bytes(1_100_000)})])
    on_a_claim = project({"app.py": APP + "'data'"}, files=[{"claim": "big", "at": "data"}])
    assert set(packed(on_a_claim)) == {"app.py", "cases.csv"}


def test_too_many_folders_are_refused_with_the_fix(project):
    with pytest.raises(InvalidInput, match="71 ConfigMaps"):
        render([project({"app.py": APP + "'data'"} | {f"data/{n}/a": str(n) for n in range(70)})])


def test_names_change_with_the_files_alone(project):
    def names(*arguments, **spec):
        return seen_by_a_pod(render([project(*arguments, **spec)]).objects)[0]["files"]

    assert names() == names({"notes.txt": "x"}, description="edited") != names({"cases.csv": CASES + "Three?,3\n"})


def test_a_given_config_map_is_named_by_its_content_too(project):
    def rendered(cases):
        given = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine"}}
        given["data"] = {"cases.csv": cases, "app.py": APP}
        return seen_by_a_pod(render([project({}, given, files=[{"configMap": "mine"}])]).objects)

    (first, _), (second, files) = rendered(CASES), rendered(CASES + "Three?,3\n")
    assert first["files"] != second["files"]
    assert len(second["files"]) == 1
    assert b"Three" in files["cases.csv"]


def test_a_config_map_that_is_in_the_cluster_keeps_its_folder(project):
    spec, files = seen_by_a_pod(
        render([project({"app.py": APP + "'a'", "a/b": ""}, files=[{"configMap": "x"}])]).objects
    )
    assert (spec["files"][0], files) == ({"configMap": "x"}, {"a/b": b""})


def test_a_file_that_no_key_can_name_is_renamed(project):
    manifest = project(
        {"../my cases.csv": CASES, "prompts/à b.txt": "{{ question }}"},
        dataset={"path": "../my cases.csv"},
        variants=[{"name": "chat", "chat": CHAT, "matrix": {"chat.promptFile": ["prompts/à b.txt"]}}],
    )
    spec, files = seen_by_a_pod(render([manifest]).objects)
    [prompt] = spec["variants"][0]["matrix"]["chat.promptFile"]
    assert files == {spec["dataset"]["path"]: CASES.encode(), prompt: b"{{ question }}"}


def test_packs_the_images_of_the_sample(project):
    from PIL import Image

    Image.new("RGB", (2, 2)).save(image := io.BytesIO(), "PNG")
    rows = "photo\n" + "".join(f"img/{n}.png\n" for n in range(9))
    manifest = project(
        {"cases.csv": rows} | {f"img/{n}.png": image.getvalue() for n in range(9)},
        dataset={"path": "cases.csv", "images": ["photo"], "limit": 2},
    )
    files = packed(manifest)
    for path in (manifest.parent / "img").iterdir():
        if f"img/{path.name}" not in files:
            path.unlink()
    assert packed(manifest) == files
    assert len(files) == 4


def test_a_judge_takes_its_labels_and_lends_its_tools(project):
    labels = "input,output,question,label\n" + "".join(f"q{n},a,fine,{'yes' if n % 2 else 'no'}\n" for n in range(8))
    judge = CHAT | {"questions": [{"name": "fine", "ask": "Fine?"}], "tools": [{"python": "tools:look"}]}
    judge["calibration"] = {"labels": {"path": "labels.csv"}}
    manifest = project(
        {"labels.csv": labels, "tools.py": "def look(): ..."},
        resource("Judge", judge),
        metrics=[{"name": "fine", "judge": {"name": "demo"}}],
    )
    objects = render([manifest]).objects
    assert [each["kind"] for each in objects] == ["ConfigMap", "ConfigMap", "Judge", "Experiment"]
    assert set(seen_by_a_pod(objects, "Judge")[1]) == {"labels.csv", "tools.py"}
    assert set(seen_by_a_pod(objects)[1]) == {"app.py", "cases.csv", "tools.py"}


@pytest.mark.parametrize(
    ("dataset", "message"),
    [({"path": "cases.csv", "expected": "anser"}, "Did you mean 'answer'"), ({"path": ".in/a.csv"}, "is hidden")],
)
def test_bad_input_is_refused(project, dataset, message):
    with pytest.raises(InvalidInput, match=message):
        render([project({".in/a.csv": CASES}, dataset=dataset)])


def test_the_command_prints_only_manifests(project):
    result = CliRunner().invoke(app, ["render", str(project()), "--set", "repeats=3", "--tag", "v1", "--tag", "rc"])
    _, experiment = kubeyaml.load_all(result.stdout, "output")
    assert experiment["spec"]["repeats"] == 3
    assert experiment["metadata"]["annotations"] == {"bakeoff.dev/tags": "v1,rc"}
    assert "app.py, cases.csv" in result.stderr
