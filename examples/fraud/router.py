"""Sends a shop's customer messages to one of three queues, by their words."""

BILLING = ("invoice", "charged", "refund", "voucher", "pay", "card", "tax", "receipt")


def route(case, config):
    message = case["message"].lower()
    if any(word in message for word in config["fraud"]):
        return "fraud"
    return "billing" if any(word in message for word in (*BILLING, *config["billing"])) else "delivery"
