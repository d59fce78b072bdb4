"""Where an Experiment's cases come from."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from bakeoff_core.spec.base import Duration, Json, Model, Name, added, require_unique

# What production did with a captured request. No variant sees these.
TRAFFIC_OUTCOMES = ("response", "usage", "latency")
TRAFFIC_COLUMNS = ("messages", "tools", "request", *TRAFFIC_OUTCOMES, "conversation")


class Traffic(Model):
    """Requests captured by a gateway, or by the Python decorator."""

    source: Name = Field(description="The name that the gateway or the decorator reports under.")
    sample: float = Field(0.1, gt=0, le=1, description="The share of conversations to capture.")
    cases: int = Field(200, ge=1, le=1_000_000, description="The verdict comes at this many cases.")
    wait_at_most: Duration = Field(86400, description="With fewer cases by then, the verdict is Inconclusive.")
    keep: Duration = Field(7 * 86400, description="Captured text, and all text derived from it, is deleted after this.")


class TableSource(Model):
    """Rows: exactly one of cases, path and url."""

    cases: list[Json] | None = Field(None, description="The rows themselves.")
    path: str | None = Field(None, description="A CSV, TSV, JSON, JSONL, YAML, Parquet or xlsx file, or one in gzip.")
    url: str | None = Field(None, pattern="^(https?|s3|gs|hf)://", description="Such a file at https, s3, gs or hf.")
    sha256: str | None = Field(None, pattern="^[0-9a-fA-F]{64}$", description="The digest that the file must have.")
    encoding: str | None = Field(None, description="For text that is not UTF-8 or UTF-16, such as windows-1252.")
    columns: list[str] | None = added(None, description="The names of the columns, for a file with no header.")
    rows: str | None = added(None, description="Where a JSON or YAML file has its rows, as data.paragraphs.qas.")
    sheet: str | None = added(None, description="The sheet to read, in a workbook that has several.")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "\n".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("this is not an encoding; write one such as windows-1252 or shift_jis") from None
        return encoding

    def sources(self) -> tuple[str, ...]:
        return ("cases", "path", "url")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(self.sources())
        if self.cases == []:
            raise ValueError("`cases` is empty; add at least one row")
        for name in ("columns", "rows", "sheet"):
            if getattr(self, name) is not None and not (self.path or self.url):
                raise ValueError(f"`{name}` says how to read a file, so it needs `path` or `url`; remove it")
        if self.columns is not None and not (self.columns and all(map(str.strip, self.columns))):
            raise ValueError("`columns` needs a name for each column")
        require_unique(self.columns or (), "columns")
        return self


class Dataset(TableSource):
    """The cases: exactly one of cases, path, url and traffic."""

    traffic: Traffic | None = Field(None, description="Live requests.")
    id: str | None = Field(None, description="The column that names a case. Default: a digest of its inputs.")
    expected: str | None = Field(None, description="The column of right answers, hidden from variants.")
    images: list[str] = Field([], description="Columns of paths, URLs or data URIs, sent as images.")
    turns: str | None = Field(None, description="A column of scripted user turns.")
    group: str | None = Field(None, description="A column that ties together rows that are not independent.")
    slices: list[str] = Field([], max_length=8, description="Columns whose values are also reported apart.")
    limit: int | None = Field(None, ge=1, description="Use a seeded sample of this many cases.")
    hidden: list[str] = added([], description="More columns that no variant may see, such as a second answer.")
    derive: dict[str, str] = added(
        {}, description="Columns to add or replace, each a Jinja expression over the row, such as answers.text."
    )

    def sources(self) -> tuple[str, ...]:
        return (*super().sources(), "traffic")

    @model_validator(mode="after")
    def _check_traffic(self) -> Self:
        if self.traffic:
            if self.group not in (None, "conversation"):
                raise ValueError("live traffic is always grouped by `conversation`; remove `group`")
            if self.limit:
                raise ValueError("`limit` does not apply to live traffic; set `traffic.cases`")
            if self.slices:
                raise ValueError("`slices` would show text of live traffic past `keep`; export it, and slice that file")
            for name in ("id", "images", "turns", "sha256", "encoding", "hidden", "derive"):
                if getattr(self, name):
                    raise ValueError(f"`{name}` does not apply to live traffic; export it, and use that file")
        return self
