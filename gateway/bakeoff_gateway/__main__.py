"""The gateway in a pod. Its chart gives the settings, as JSON in BAKEOFF_SETTINGS."""

import logging
import os
import sys

from bakeoff_core.capture import operator_from_environment
from bakeoff_core.errors import InvalidInput
from bakeoff_gateway.server import run
from bakeoff_gateway.settings import GatewaySettings

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
settings = GatewaySettings.model_validate_json(os.environ["BAKEOFF_SETTINGS"])
try:
    run(settings, operator_from_environment(settings.source) or sys.exit("Set BAKEOFF_OPERATOR_URL."))
except InvalidInput as error:
    sys.exit(str(error))
