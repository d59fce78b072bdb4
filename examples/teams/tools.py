"""What the agents can look up."""

FACTS = {
    "money": "The budget is 900 euros. A marquee costs 400, a band 350, insurance 120 and food 6 a head.",
    "people": "About 60 neighbours will come. 15 are children and two use wheelchairs. Eight have offered to help.",
    "rules": "Closing the street needs a permit six weeks ahead, and insurance. Music must end by 21:00.",
}


def look_up(topic: str) -> str:
    """Gives the facts on one topic: money, people or rules."""
    return FACTS.get(topic.lower(), f"The topics are {', '.join(FACTS)}.")
