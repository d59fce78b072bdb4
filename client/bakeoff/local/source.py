"""What an Experiment and a Judge share when they come from a manifest."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bakeoff.environment import dotenv_applied
from bakeoff_core.errors import InvalidInput


@dataclass(frozen=True)
class ManifestSource:
    name: str
    path: Path  # Of its manifest.

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Meanwhile its .env applies, and an error in the input names its file."""
        try:
            with dotenv_applied(self.path.parent):
                yield
        except InvalidInput as error:
            raise InvalidInput(f"{self.path}: {error}") from None
