"""A local run's working directory, made to look as a pod's would."""

import base64
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.runner import FileSource


def working_folder(
    manifest: Path, files: Sequence[FileSource], config_maps: Mapping[str, Json], stack: ExitStack
) -> Path:
    """The manifest's folder, or a new one if ConfigMaps came with it.

    The new folder holds what a pod would see. Claims, and the other ConfigMaps, link to the manifest's folder.
    """
    home = manifest.parent
    if not any(source.config_map in config_maps for source in files):
        return home
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bakeoff-")))
    for source in files:
        if source.config_map and source.config_map in config_maps:
            (folder / source.at).mkdir(parents=True, exist_ok=True)
            for key, content in _contents(config_maps[source.config_map]):
                (folder / source.at / key).write_bytes(content)
    # Links come last, so that nothing is written through one into the user's own files.
    for source in files:
        if source.config_map not in config_maps:
            _link(home.resolve() / source.at, folder / source.at, folder)
    return folder


def _link(own: Path, place: Path, folder: Path) -> None:
    if any(each.is_symlink() for each in (place, *place.parents) if each.is_relative_to(folder)):
        return
    if place.is_dir() and own.is_dir():
        for entry in own.iterdir():
            _link(entry, place / entry.name, folder)
    elif own.exists() and not place.exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(own)


def _contents(config_map: Json) -> Iterator[tuple[str, bytes]]:
    where = f"The ConfigMap {config_map['metadata']['name']}"
    for section in ("data", "binaryData"):
        if not isinstance(entries := config_map.get(section) or {}, dict):
            raise InvalidInput(f"{where}: `{section}` must be a mapping of file names to their content.")
        for key, value in entries.items():
            if Path(key).name != key or key.startswith("..") or not key or not key.isprintable():
                raise InvalidInput(f"{where}: {key[:80]!r} is not a file's name. For a folder, use `files[].at`.")
            if not isinstance(value, str):
                raise InvalidInput(f"{where}: {section}.{key} must be text. Put it in quotes.")
            try:
                yield key, value.encode() if section == "data" else base64.b64decode(value)
            except ValueError:
                raise InvalidInput(f"{where}: {section}.{key} cannot be decoded.") from None
