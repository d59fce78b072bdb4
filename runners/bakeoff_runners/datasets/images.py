"""Images, as data URIs that a model takes."""

import base64
import io
import os
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.textfiles import MIB, read_bytes, require_size
from bakeoff_runners.datasets.sources import SCHEMES, download, optional

MAX_SIZE = 64 * MIB
MAX_PIXELS = 80_000_000
MAX_SIDE = 1568
_SENT_AS_IS = ("JPEG", "PNG", "WEBP")
_ORIENTATION = 0x0112


def image_path(cell: Any, table: TableSource, folder: Path) -> Any:
    """From the manifest's folder. An image that is not found from there is looked for beside the data file."""
    if not table.path or not isinstance(cell, str) or cell.startswith((*SCHEMES, "data:")):
        return cell
    beside = Path(table.path).parent / cell
    # Path.exists raises for a name that is too long.
    is_beside = os.path.exists(folder / beside) and not os.path.exists(folder / cell)  # noqa: PTH110
    return beside.as_posix() if is_beside else cell


def data_uri(cell: Any, folder: Path) -> str:
    """The image at a path, URL or data URI: upright, and scaled down if it is large."""
    pillow, operations = optional("PIL.Image", "files", "An image"), optional("PIL.ImageOps", "files", "An image")
    data = _content(cell, folder)
    try:
        image = pillow.open(io.BytesIO(data), formats=(*_SENT_AS_IS, "GIF", "BMP", "TIFF"))
        if image.width * image.height > MAX_PIXELS:
            raise pillow.DecompressionBombError
        kind = image.format
        as_is = kind in _SENT_AS_IS and max(image.size) <= MAX_SIDE and image.getexif().get(_ORIENTATION, 1) == 1
        # JPEG decodes to a half, a quarter or an eighth much faster. One that is sent as it is need only be whole.
        scale = 0 if as_is else min(MAX_SIDE / max(image.size), 1)
        image.draft(None, (max(int(image.width * scale), 1), max(int(image.height * scale), 1)))
        image.load()
        if not as_is:
            kind = "JPEG" if kind in ("JPEG", "MPO") else "PNG"
            image = operations.exif_transpose(image).convert("RGBA" if image.has_transparency_data else "RGB")
            image.thumbnail((MAX_SIDE, MAX_SIDE))
            image.save(buffer := io.BytesIO(), kind, quality=90)
            data = buffer.getvalue()
    except pillow.DecompressionBombError:
        raise InvalidInput(f"the image has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, ValueError, SyntaxError):
        raise InvalidInput("this is not a whole JPEG, PNG, WebP, GIF, BMP or TIFF image.") from None
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data).decode()}"


def _content(cell: Any, folder: Path) -> bytes:
    if not isinstance(cell, str):
        raise InvalidInput("an image is a path, a URL or a data URI.")
    if cell.startswith(SCHEMES):
        return download(cell, MAX_SIZE)
    if not cell.startswith("data:"):
        return read_bytes(folder / cell, MAX_SIZE)
    require_size(len(cell) * 3 // 4, MAX_SIZE, "the image")
    try:
        return base64.b64decode(cell.partition(",")[2])
    except ValueError:
        raise InvalidInput("the data URI is not base64.") from None
