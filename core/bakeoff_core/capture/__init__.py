"""What the sources of live traffic share: the gateway, and the Python decorator. It is light to import.

recorder = Recorder(OperatorSink(url, "checkout", token_file))
if recorder.wants(conversation := conversation_of(session_id)):
    recorder.offer(lambda: captured(conversation, inputs, {"response": answer, "latency": seconds}), size)
"""

from bakeoff_core.capture.key import conversation_of
from bakeoff_core.capture.recorder import Recorder, Unusable
from bakeoff_core.capture.redaction import Redactor
from bakeoff_core.capture.sinks import LocalSink, OperatorSink, Sink, operator_from_environment
from bakeoff_core.records.traffic import captured

__all__ = [
    "LocalSink",
    "OperatorSink",
    "Recorder",
    "Redactor",
    "Sink",
    "Unusable",
    "captured",
    "conversation_of",
    "operator_from_environment",
]
