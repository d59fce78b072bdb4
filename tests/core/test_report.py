import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Proposals
from bakeoff_core.spec import Scorecard
from bakeoff_views.report import markdown, scorecard
from bakeoff_views.report.blocks import Bullets, Heading, Paragraph, Patch, Table, printable
from bakeoff_views.report.headline import headline

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def trial(name, mean, gap=None, cases=200, metric="score", **more):
    found = {"mean": mean, "stderr": 0.02, "low": mean - 0.04, "high": mean + 0.04, "cases": cases}
    if gap is not None:
        found["vsBaseline"] = {
            "delta": gap,
            "stderr": 0.02,
            "low": gap - 0.05,
            "high": gap + 0.05,
            "fixed": 9,
            "broke": 2,
        }
    return {"name": name, "variant": name, "phase": "Succeeded", "cases": cases, "metrics": {metric: found}} | more


def card(*results, **more):
    usual = {"experiment": "e", "run": 1, "phase": "Succeeded", "rankedBy": "score", "baseline": "old"}
    return Scorecard.model_validate(
        usual | {"best": results[0]["name"] if results else None, "results": results} | more
    )


NEW, OLD = trial("new", 0.9, 0.1), trial("old", 0.8)
HEADLINES = {
    "a clear win": (card(NEW, OLD), ["new wins clearly", "0.86 to 0.94", "by +0.100 (+0.05 to +0.15)"], ["chance"]),
    "a tie": (
        card(trial("new", 0.82, 0.02), OLD, tied=["old"]),
        ["No clear winner", "could be chance"],
        ["wins", "few"],
    ),
    "few cases": (card(trial("new", 0.82, 0.02, cases=5), OLD, tied=["old"]), ["too few cases"], ["wins"]),
    "the baseline": (card(OLD, trial("new", 0.5, -0.3)), ["old, the baseline, wins"], ["beats"]),
    "holdout": (card(NEW | {"split": "holdout"}, OLD | {"split": "holdout"}), ["200 holdout cases"], ["not been"]),
    "unconfirmed": (card(NEW | {"split": "search"}, OLD | {"split": "search"}), ["not been confirmed"], []),
    "raced": (card(NEW, OLD, trial("x", 0.2, phase="Pruned")), ["new wins:"], ["clearly"]),
    "alone": (card(OLD, trial("floor", 0.5, role="anchor")), ["no other contestant"], ["wins"]),
    "behind a release": (
        card(trial("new", 0.6, -0.2), OLD | {"role": "earlierRun"}, tied=["old"]),
        ["clearly worse than the baseline"],
        ["wins", "cannot tell", "comes first"],
    ),
    "cheaper": (
        card(trial("new", 0.2, -0.3, metric="cost"), trial("old", 0.5, metric="cost"), rankedBy="cost"),
        ["wins clearly: cost $0.20", "beats the baseline, old, by $0.30 ($0.25 to $0.35)"],
        ["-$"],
    ),
    "all break a rule": (card(NEW | {"message": "It breaks the gate's rule."}, OLD), ["breaks a rule"], ["wins"]),
    "fails the gate": (card(NEW, OLD, verdict="Failed", gate={"candidate": "new"}), ["breaks a rule"], ["wins"]),
    "alone on the holdout": (
        card(OLD | {"split": "holdout"}, trial("new", 0.5, split="search")),
        ["old, the baseline, stays"],
        ["wins"],
    ),
    "no metric": (card(rankedBy=None), ["No metric"], []),
    "stalled": (
        card(NEW, OLD, phase="Stalled", message="Raise it.", spent={"evaluated": 9}),
        ["Raise it.", "partial"],
        ["wins"],
    ),
}


@pytest.mark.parametrize(("given", "said", "unsaid"), HEADLINES.values(), ids=HEADLINES)
def test_the_headline_claims_only_what_was_shown(given, said, unsaid):
    text = headline(given)
    assert [part for part in said if part not in text] == []
    assert [part for part in unsaid if part in text] == []
    assert said[0] in markdown.render(given)


def test_a_trial_that_did_not_win_is_introduced():
    def measured(each):
        return each | {"metrics": dict.fromkeys(("score", "a", "b"), each["metrics"]["score"])}

    results = [measured(each) for each in (OLD, trial("lost", 0.7, phase="Failed"), trial("new", 0.5, -0.3))]
    assert "Metrics of new (a challenger)" in markdown.render(card(*results))
    assert "Metrics of new\n" in markdown.render(card(measured(NEW), measured(OLD)))


def test_a_long_table_is_cut_but_keeps_the_baseline():
    text = markdown.render(card(*(trial(f"t{n}", 0.9, 0.1) for n in range(999)), OLD))
    assert "Showing 16 of 1,000 Trials" in text
    assert "| old (baseline) |" in text
    assert len(text) < 3000


def test_a_search_shows_how_the_winner_changed():
    params = {"chat.system": "Be brief.\nAnswer with one word only, please.", "chat.temperature": 0}
    search = {"variant": "new", "algorithm": "tpe", "trials": 9, "stopped": "It ran out.", "front": ["new"]}
    search |= {"original": {"chat.system": "Be brief.", "chat.temperature": 1}, "importances": {"chat.system": 0.8}}
    more = {"search": search, "progress": {"done": 250, "saved": 750}, "spent": {"calls": 250, "usd": None}}
    text = markdown.render(card(NEW | {"params": params}, OLD, **more))
    for part in (" Be brief.\n+Answer with", "chat.temperature: 1 -> 0", "80%", "It ran out.", "750 (75%)", "unknown"):
        assert part in text


def test_a_long_name_is_spelt_out_once_and_then_shortened():
    long = trial("new[model=openai/gpt-4o-mini,temperature=0]", 0.9, 0.1, variant="new", number=7, params={"a": 1})
    [row] = [line for line in markdown.render(card(long, OLD)).splitlines() if line.startswith("| new")]
    assert row.startswith(r"| new\#7 | 0.900")
    assert row.endswith("| model=openai/gpt-4o-mini, temperature=0 |")


def test_repeats_give_pass_at_k_and_pass_all_k():
    repeated = trial("old", 0.5)
    repeated["metrics"]["score"] |= {"passAtK": [0.5, 0.6, 0.7, 0.8], "passAllK": [0.5, 0.4, 0.3, 0.2]}
    text = markdown.render(card(repeated))
    assert "| pass@1 | pass@2 | pass@4 | pass^2 | pass^4 |" in text.replace("\\", "")
    assert "| old | 0.50 | 0.60 | 0.80 | 0.40 | 0.20 |" in text


@pytest.mark.parametrize(
    ("metric", "value", "text"),
    [
        ("score", 0.0002, "+0.0002"),
        ("score", -1e-17, "0.000"),
        ("cost", -0.000034, "-$0.000034"),
        ("latency", 0.25, "+250ms"),
    ],
)
def test_a_small_difference_keeps_its_sign(metric, value, text):
    assert wording.figure(metric, value, signed=True) == text


PIECES = [*"\\*_[]()<>|~&#!-+=1.: \n\x1b`", "a", "amp;", "<b>", "http://x", "```"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join).filter(str.strip))
def test_any_text_stays_text_in_markdown(text):
    blocks = [Heading(text), Paragraph(text), Bullets([text]), Table([text], [[text]]), Patch([f" {text}"])]
    tokens = PARSER.parse(markdown.draw(blocks))
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} <= {"text", "code_inline"}
    read = [
        "".join(f"`{c.content}`" if c.type == "code_inline" else c.content for c in children) for children in inlines
    ]
    assert ["".join(each.split()) for each in read] == ["".join(printable(text).split())] * 5
    assert tokens[-1].content == f" {printable(text)}\n"


def test_an_optimizers_proposals_and_ledger_are_shown():
    name = "old[system=a-rather-long-instruction]"
    child = NEW | {"name": name, "variant": "old", "number": 3, "params": {"chat.system": "x"}, "parent": "old"}
    ledger = [{"id": "call-1", "trial": name, "cases": 40, "score": 0.75}, {"id": "call-2", "refused": "No room."}]
    found = card(child, OLD, search={"variant": "old", "algorithm": "agent", "trials": 2, "ledger": ledger})
    text = markdown.draw(scorecard.blocks(found, proposals=Proposals({name: "It missed sarcasm."})))
    assert r"| old\#3 | old | It missed sarcasm. |" in text
    assert r"| call-1 | old\#3 | 40 | 0.750 |" in text
    assert "| call-2 | - | 0 | - | Refused: No room. |" in text
    assert "sarcasm" not in markdown.render(found)
