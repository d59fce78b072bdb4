"""A DSPy program, as a variant whose instructions a search can rewrite."""

import dspy

from bakeoff import DspyProgram

module = dspy.ChainOfThought(dspy.Signature("ticket -> priority", "Give the ticket's priority."))
triage = DspyProgram(module, inputs=["ticket"], output="priority")
