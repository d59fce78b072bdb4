"""The checks that the kinds of variant share. None makes a call."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct, field

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.prompt_files import prompt_text
from bakeoff_runners.templates import Template, check_template
from bakeoff_runners.usercode.sources import check_function


class VariantChecker(Struct):
    """Each check raises InvalidInput. A prompt file is taken from the snapshot, or else read into it."""

    spec: ExperimentSpec
    visible: Collection[str]
    hidden: Collection[str]
    folder: Path
    snapshot: Snapshot
    has_own_image: bool
    named: set[str] = field(default_factory=set)  # The columns that the templates checked so far name.

    def function(self, function: str, where: str) -> None:
        if not self.has_own_image:
            check_function(function, where, self.folder)

    def template(self, source: str | None, where: str, *, images: bool = True) -> None:
        if source is None:
            return
        check_template(source, where, self.visible, self.hidden)
        columns = Template(source).columns
        self.named |= columns
        if not images and (named := columns & set(self.spec.dataset.images)):
            raise InvalidInput(f"{where}: {min(named)!r} is an image, and models take those only from the user.")

    def prompt_file(self, name: str, where: str) -> str:
        try:
            return prompt_text(name, self.folder, self.snapshot)
        except InvalidInput as error:
            raise InvalidInput(f"{where}: {error}") from None
