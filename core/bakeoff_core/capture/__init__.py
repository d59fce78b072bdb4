"""What the sources of live traffic share: the gateway, and the Python decorator. It is light to import.

recorder = Recorder(OperatorSink(url, "checkout", token_file))
if recorder.wants(conversation := conversation_of(session_id)):
    recorder.offer(lambda: captured(conversation, inputs, {"response": answer, "latency": seconds}), size)
"""

from bakeoff_core.capture.key import conversation_of as conversation_of
from bakeoff_core.capture.recorder import Recorder as Recorder
from bakeoff_core.capture.recorder import Unusable as Unusable
from bakeoff_core.capture.redaction import Redactor as Redactor
from bakeoff_core.capture.sinks import LocalSink as LocalSink
from bakeoff_core.capture.sinks import OperatorSink as OperatorSink
from bakeoff_core.capture.sinks import Sink as Sink
from bakeoff_core.capture.sinks import operator_from_environment as operator_from_environment
from bakeoff_core.records.traffic import captured as captured
