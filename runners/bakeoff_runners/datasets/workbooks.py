"""The rows of an xlsx sheet."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO
from xml.parsers import expat

from bakeoff_core.digests import whole_floats_as_ints
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.dataset import TableSource
from bakeoff_runners.datasets import packed, sources
from bakeoff_runners.datasets.grids import MAX_CELLS, Numbered, under_header

# calamine reads a hidden row like any other, and gives an empty cell for the other two.
_UNCLEAR = (
    (
        rb'<(?:\w{1,9}:)?row\b(?=[^>]{0,999} hidden="(?:1|true)")(?P<tag>[^>]{0,999})(?<!/)>'
        rb"(?:(?!row>).){0,9999}?<(?:\w{1,9}:)?(?:v|is)>",
        "row {} is hidden or filtered out, so it may not be meant as a case. Show it or delete it.",
    ),
    (
        rb'<(?:\w{1,9}:)?c\b(?=[^>]{0,99} t="e")(?P<tag>[^>]{0,99})>',
        "cell {} holds an error, such as #N/A. Correct it or clear it.",
    ),
    (
        rb"<c\b(?![^>]{0,99} t=.str)(?P<tag>[^>]{0,99})><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>",
        "cell {} holds a formula that was never calculated. Open the file in a spreadsheet program, and save it.",
    ),
)


@contextmanager
def _opened(file: BinaryIO, source: str) -> Iterator[tuple[Any, zipfile.ZipFile]]:
    calamine = sources.optional("python_calamine", "files", source)
    try:
        archive = zipfile.ZipFile(file)
        _require_small_workbook(archive, source)
        file.seek(0)
        yield calamine.CalamineWorkbook.from_filelike(file), archive
    except InvalidInput:
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib or calamine, each in several ways.
        raise InvalidInput(
            f"{source} cannot be read as a workbook: {error}. Save it as xlsx, with no password."
        ) from None


def rows(file: BinaryIO, source: str, table: TableSource) -> Numbered:
    shown = sources.optional("python_calamine", "files", source).SheetVisibleEnum.Visible
    with _opened(file, source) as (book, archive):
        visible = [each.name for each in book.sheets_metadata if each.visible == shown]
        if (sheet := _chosen(book, visible, table.sheet, source)) is None:
            return iter(())
        _require_clear(archive.read(_part_of(sheet.name, archive)), source)
        cells = sheet.to_python(skip_empty_area=False)
        _fill_merged(cells, sheet.merged_cell_ranges or [], source)
    records = enumerate((whole_floats_as_ints(packed.as_json(row)) for row in cells), 1)
    return under_header(records, source, "row", table.columns)


def grids(file: BinaryIO, source: str) -> list[list[list[Any]]]:
    """Every sheet's cells as they are, with the rows that a filter hides."""
    with _opened(file, source) as (book, _):
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        return [sheet.to_python(skip_empty_area=False) for sheet in sheets]


def _chosen(book: Any, visible: list[str], name: str | None, source: str) -> Any:
    load = partial(book.get_sheet_by_name, load_merged_cells=True)
    if name is not None:
        if name not in book.sheet_names:
            raise InvalidInput(f"{source} has no sheet {name!r}. {suggest(name, book.sheet_names)}")
        return load(name)
    sheets = [sheet for sheet in map(load, visible) if sheet.height]
    if len(sheets) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise InvalidInput(f"{source} has the sheets {listed}. Name one with `sheet`, or --sheet.")
    return sheets[0] if sheets else None


def _part_of(sheet: str, archive: zipfile.ZipFile) -> str:
    """The file in the archive that holds a sheet."""
    listed = next(each for each in _attributes(archive, "xl/workbook.xml") if each.get("name") == sheet)
    link = next(value for name, value in listed.items() if name.endswith(":id"))
    links = _attributes(archive, "xl/_rels/workbook.xml.rels")
    target = next(each["Target"] for each in links if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _attributes(archive: zipfile.ZipFile, part: str) -> list[dict[str, str]]:
    found: list[dict[str, str]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda _, attributes: found.append(attributes)
    parser.Parse(archive.read(part), True)
    return found


def _require_clear(xml: bytes, source: str) -> None:
    for pattern, fault in _UNCLEAR:
        if found := re.search(pattern, xml, re.DOTALL):
            place = re.search(rb' r="(\w+)"', found["tag"])
            raise InvalidInput(f"{source}: {fault.format(place[1].decode() if place else 'with no number')}")


def _fill_merged(cells: list[list[Any]], ranges: list[Any], source: str) -> None:
    """Each cell of a merged range has its value. One that is alone in its row is a title, and stays one cell."""
    room = MAX_CELLS
    for (top, left), (bottom, right) in ranges:
        if top >= len(cells) or left >= len(cells[top]):
            continue
        width = len(cells[top][left : right + 1])
        room -= len(cells[top]) + width * (min(bottom, len(cells)) - top)
        if room < 0:
            raise InvalidInput(f"{source} has too many merged cells. Unmerge them.")
        if sum(cell != "" for cell in cells[top]) > 1:
            for row in cells[top : bottom + 1]:
                row[left : left + width] = [cells[top][left]] * width


def _require_small_workbook(archive: zipfile.ZipFile, source: str) -> None:
    """Checked first, as calamine ends the process if the whole sheet, with each cell's text, does not fit memory."""
    packed.require_unpacked(sum(part.file_size for part in archive.infolist()), source)
    shared: list[int] = []
    uses: Counter[bytes] = Counter()
    for xml in map(archive.read, archive.infolist()):
        shared = shared or [len(text) for text in re.split(rb"<(?:\w{1,9}:)?si\b", xml)[1:]]
        uses.update(re.findall(rb't="s"[^>]{0,99}>\s*<[\w:]{1,12}>(\d{1,10})<', xml))
        columns = set(re.findall(rb' r="([A-Z]{1,7})\d', xml))
        column = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
        row = max(map(int, set(re.findall(rb' r="[A-Z]{0,7}(\d{1,10})"', xml))), default=1)
        if row * sum(26**place * (letter - ord("A") + 1) for place, letter in enumerate(column[::-1])) > MAX_CELLS:
            raise InvalidInput(
                f"{source} reaches to cell {column.decode()}{row}, over the limit of {MAX_CELLS:,} cells. "
                "Delete the rows and columns outside the table."
            )
    packed.require_unpacked(sum(shared[int(index)] * times for index, times in uses.items()), source)
