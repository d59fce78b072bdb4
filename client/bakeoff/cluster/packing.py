"""Decides which local files a resource takes to the cluster, and where a runner finds each."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from bakeoff.cluster import code, configmaps
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.private_files import is_private, sounds_private
from bakeoff_core.spec import Experiment, Judge
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.manifests import Bundle, parse
from bakeoff_core.spec.runner import FileSource


@dataclass(frozen=True)
class Choice:
    """Patterns, from the manifest's folder, that add to and take from the files that are found."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()


@dataclass(frozen=True)
class Needs:
    """What a resource reads."""

    sources: Sequence[FileSource]
    table: TableSource
    images: Iterable[str] = ()
    prompts: Iterable[str] = ()
    functions: Iterable[str] = ()
    settings: Iterable[str] = ()


class Packer:
    def __init__(self, bundle: Bundle, choice: Choice) -> None:
        self.made: dict[str, Json] = {}
        self.notes: list[str] = []
        self._choice = choice
        self._unmatched = set(choice.include)
        self._given = bundle.config_maps
        declared = [*bundle.experiments, *bundle.judges.values()]
        self._manifests = {path.resolve() for _, path in declared}

    def pack(self, body: Json, section: Json, needs: Needs, manifest: Path, folder: Path) -> None:
        """Fills in `files` in this section of the body. `folder` is the working directory that it would have here."""
        try:
            files = self._read(section, needs, folder.absolute())
            own = [self._fixed(body, source) for source in needs.sources]
            sources = [*own, *(self._source(body, at, content) for at, content in configmaps.pack(files))]
        except InvalidInput as error:
            raise InvalidInput(f"{manifest}: {error}") from None
        if sources:
            section["files"] = sources
        try:
            parse(Judge if body["kind"] == "Judge" else Experiment, body, str(manifest))
        except InvalidInput as error:
            advice = f"Its files take {len(sources)} ConfigMaps, at least one for each folder. Put them on a claim."
            raise InvalidInput(f"{error}\n{advice}") from None
        if files:
            names = [str(path) for path in sorted(files)]
            more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
            self.notes.append(
                f"Packed for the {body['kind']} {body['metadata']['name']}: {', '.join(names[:20])}{more}"
            )

    def check_includes(self) -> None:
        if self._unmatched:
            raise InvalidInput(f"--include {min(self._unmatched)!r} matches no file that may be packed.")

    def _source(self, body: Json, at: str, content: Json) -> Json:
        made = configmaps.config_map(body, content)
        self.made[name := made["metadata"]["name"]] = made
        return {"configMap": name} | ({"at": at} if at else {})

    def _fixed(self, body: Json, source: FileSource) -> Json:
        """A ConfigMap that came with the manifest is named by its content too."""
        if (given := self._given.get(source.config_map or "")) is None:
            return source.written()
        return self._source(body, source.at, {key: given[key] for key in ("data", "binaryData") if given.get(key)})

    def _read(self, section: Json, needs: Needs, folder: Path) -> dict[PurePosixPath, bytes]:
        """Each file's content, by its place in a runner's working directory."""
        places: dict[PurePosixPath, Path] = {}
        for written in filter(None, [needs.table.path, *needs.prompts]):
            place = _place(written, folder)
            if not self._provided(place, needs.sources):
                if is_private(Path(place)):
                    raise InvalidInput(f"{written} is hidden or may hold keys, so it is not packed. Rename or move it.")
                if _is_outside(written) or configmaps.NOT_IN_A_KEY.search(Path(written).name):
                    place = _new_place(place)
                    _rewrite(section, written, str(place))
                places[place] = folder / written
        for written in needs.images:
            if not self._provided(place := _place(written, folder), needs.sources):
                if _is_outside(written) or is_private(Path(written)):
                    raise InvalidInput(f"The image {written} is hidden, or not under the manifest's folder. Move it.")
                places[place] = folder / written
        for path in self._code(needs, folder):
            if not self._provided(place := _place(path, folder), needs.sources):
                places[place] = path
        kept = {place: path for place, path in places.items() if not self._excluded(place)}
        for place, path in kept.items():
            configmaps.require_fit(place, path.stat().st_size)
        return {place: path.read_bytes() for place, path in kept.items()}

    def _code(self, needs: Needs, folder: Path) -> Iterator[Path]:
        included = set()
        for pattern in self._choice.include:
            if not pattern or _is_outside(pattern):
                raise InvalidInput(f"--include {pattern!r} must be a path or a pattern inside the manifest's folder.")
            matches = [folder] if not Path(pattern).parts else folder.glob(pattern)
            if found := {path for match in matches for path in code.files_under(match, folder)}:
                self._unmatched.discard(pattern)
                included |= found
        for path in sorted(included | code.needed_by(needs.functions, needs.settings, folder)):
            relative = path.relative_to(folder)
            if path not in included and sounds_private(relative):
                self.notes.append(f"Left out {relative}, as it may hold keys. Use a Secret, or else --include it.")
            elif path.resolve() not in self._manifests:  # Or an edit to the gate would start a new run.
                yield path

    def _provided(self, place: PurePosixPath, sources: Iterable[FileSource]) -> bool:
        """Whether `files` covers it already. A ConfigMap that did not come with the manifest has its whole folder."""
        for source in sources:
            if source.claim and place.is_relative_to(source.at):
                return True
            if source.config_map and place.parent == PurePosixPath(source.at):
                given = self._given.get(source.config_map)
                if given is None or any(place.name in (given.get(part) or ()) for part in ("data", "binaryData")):
                    return True
        return False

    def _excluded(self, place: PurePosixPath) -> bool:
        patterns = [str(PurePosixPath(pattern)) for pattern in self._choice.exclude]
        return any(fnmatch(str(each), pattern) for each in (place, *place.parents[:-1]) for pattern in patterns)


def _place(path: str | Path, folder: Path) -> PurePosixPath:
    return PurePosixPath(Path(os.path.relpath(folder / path, folder)).as_posix())


def _is_outside(written: str) -> bool:
    return Path(written).is_absolute() or ".." in Path(written).parts


def _new_place(place: PurePosixPath) -> PurePosixPath:
    """For a file outside the folder, or with a name that no key can be."""
    name = f"{digest(str(place))[:8]}-{configmaps.NOT_IN_A_KEY.sub('_', place.name)[-200:]}"
    return PurePosixPath(name) if ".." in place.parts else place.with_name(name)


def _rewrite(section: Json, old: str, new: str) -> None:
    """Wherever a spec or a calibration can name a table or a prompt's file."""
    table = section.get("dataset") or section["labels"]
    if table.get("path") == old:
        table["path"] = new
    for part in ("defaults", "variants", "search"):
        if part in section:
            section[part] = _renamed(section[part], old, new)


def _renamed(value: Any, old: str, new: str, field: str = "") -> Any:
    """In each field whose name ends in File, and among the choices that a matrix or a search gives for one."""
    if isinstance(value, dict):
        return {key: _renamed(item, old, new, field if key == "values" else key) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, old, new, field) for item in value]
    return new if value == old and field.endswith("File") else value
