"""Finds the help article that answers a question, with BM25."""

import json
import math
import re
from collections import Counter
from functools import cache
from pathlib import Path

import bakeoff

ARTICLES = json.loads(Path(__file__).with_name("articles.json").read_text())


def terms(text, fragment):
    """Words, or their overlapping fragments of this many letters, which survive typos and word endings."""
    words = re.findall(r"\w+", text.lower())
    if not fragment:
        return words
    return [f" {word} "[at : at + fragment] for word in words for at in range(len(word) + 3 - fragment)]


@cache
def index(fragment):
    counts = {name: Counter(terms(text, fragment)) for name, text in ARTICLES.items()}
    spread = Counter(term for article in counts.values() for term in article)
    rarity = {term: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for term, n in spread.items()}
    return counts, rarity, sum(article.total() for article in counts.values()) / len(counts)


def best_article(case, config):
    counts, rarity, usual_length = index(config["fragment"])
    asked = terms(case["question"], config["fragment"])

    def relevance(name):
        article = counts[name]
        damping = 1.2 * (0.25 + 0.75 * article.total() / usual_length)
        found = [term for term in asked if term in article]
        if not config["bm25"]:
            return len(found)
        return sum(rarity[term] * article[term] / (article[term] + damping) for term in found)

    return bakeoff.Result(max(counts, key=relevance), usage={"usd": 0})  # Without `usage`, the cost is unknown.
