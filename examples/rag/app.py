"""Answers questions from a library's handbook, and cites the pages that it used."""

import json
import math
import re
from collections import Counter
from pathlib import Path

import bakeoff

PAGES = json.loads(Path(__file__).with_name("handbook.json").read_text())


def terms(text, stem):
    return {word[:stem] for word in re.findall(r"\w+", text.lower())}


def retrieve(question, top_k, stem):
    """The pages that share the most rare words with the question. Words are cut to `stem` letters."""
    shared = {name: terms(text, stem) & terms(question, stem) for name, text in PAGES.items()}
    spread = Counter(term for found in shared.values() for term in found)
    relevance = {name: math.fsum(math.log(len(PAGES) / spread[term]) for term in shared[name]) for name in PAGES}
    return sorted(PAGES, key=relevance.get, reverse=True)[:top_k]


def answer(case, config):
    retrieved = retrieve(case["question"], config["top_k"], config["stem"])
    pages = "\n".join(f"[{name}] {PAGES[name]}" for name in retrieved)
    reply = bakeoff.chat(  # Metered, and counted against the budget.
        **config["chat"],
        system="Answer from these pages alone, with numbers in digits. Cite each page that you use, as [name].",
        prompt=f"{pages}\n\nQuestion: {case['question']}",
    )
    return {"answer": reply.text, "retrieved": retrieved, "cited": re.findall(r"\[(\w+)\]", reply.text)}
