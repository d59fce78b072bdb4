"""What a platform team sets for everyone: a namespace's SpendQuota, and a ClusterModel."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Json, Model, Resource, Variable
from bakeoff_core.spec.status import Status
from bakeoff_core.spec.variants import ModelSettings, Price

CLUSTER = "cluster/"  # Before the name of a ClusterModel, wherever a model is named.


class SpendQuotaSpec(Model):
    """One cap over all of a namespace's runs and calibrations. Where there are several, each one holds."""

    usd: float | None = Field(None, ge=0, description="Dollars. Every model then needs a price and `maxTokens`.")
    calls: int | None = Field(None, ge=0, description="Model and HTTP requests that were not throttled.")
    tokens: int | None = Field(None, ge=0, description="Input and output tokens. Every model then needs `maxTokens`.")
    period: Literal["day", "week", "month"] = Field(
        "month", description="It resets at midnight UTC: each day, each Monday, or on the first of the month."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.caps:
            raise ValueError("set at least one of usd, calls, tokens")
        return self

    @property
    def caps(self) -> dict[str, float]:
        caps = {"usd": self.usd, "calls": self.calls, "tokens": self.tokens}
        return {name: cap for name, cap in caps.items() if cap is not None}

    def period_at(self, now: float) -> tuple[datetime, datetime]:
        """When the period began, and when it ends."""
        today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self.period == "day":
            return today, today + timedelta(days=1)
        if self.period == "week":
            monday = today - timedelta(days=today.weekday())
            return monday, monday + timedelta(days=7)
        first = today.replace(day=1)
        return first, (first + timedelta(days=31)).replace(day=1)


class QuotaAmount(Model):
    """An amount of what a quota caps."""

    usd: float = Field(description="Dollars, for the calls whose price is known.")
    calls: int = Field(description="Requests that were not throttled.")
    tokens: int = Field(description="Input and output tokens.")


class SpendQuotaStatus(Status):
    """What the namespace has spent in this period."""

    used: QuotaAmount | None = Field(None, description="What was spent, and what killed pods had reserved.")
    reserved: QuotaAmount | None = Field(None, description="What pods may spend before they ask again.")
    resets_at: str | None = Field(None, description="When `used` returns to zero.")


class SpendQuota(Resource):
    """The most that a namespace may spend in a day, a week or a month."""

    kind: Literal["SpendQuota"] = "SpendQuota"
    spec: SpendQuotaSpec
    status: SpendQuotaStatus | None = None


class SharedLimits(Model):
    """Over all Experiments and calibrations. They are shared evenly among namespaces, and then within each."""

    concurrency: int | None = Field(None, ge=1, le=100_000, description="Requests in flight at once.")
    requests_per_minute: float | None = Field(None, gt=0, description="Requests a minute, retries included.")


class ModelEndpoint(Model):
    """What `cluster/NAME` stands for."""

    model: str = Field(min_length=1, max_length=253, description="Any LiteLLM name, such as openai/qwen3.")
    base_url: str | None = Field(None, pattern="^https?://", description="Your own endpoint, as http://vllm:8000/v1.")
    api_key_env: Variable | None = Field(None, description="The variable that holds the key, in each namespace.")
    api: Literal["chat", "responses", "messages"] | None = Field(None, description="The API to call by default.")
    price: Price | None = Field(None, description="Overrides the bundled price table, and a team's own price.")


class ClusterModelSpec(ModelEndpoint):
    """A model's endpoint, price and limits."""

    limits: SharedLimits = Field(default_factory=SharedLimits, description="How fast all its users together may go.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model.startswith(CLUSTER):
            raise ValueError("model: name the model itself, and not another ClusterModel")
        return self


class ClusterModel(Resource):
    """A model that every namespace can name as cluster/NAME."""

    kind: Literal["ClusterModel"] = "ClusterModel"
    spec: ClusterModelSpec


class UnknownClusterModel(InvalidInput):
    def __init__(self, name: str, known: Mapping[str, ModelEndpoint]) -> None:
        fix = "A local run needs its file, beside the Experiment's."
        super().__init__(f"There is no ClusterModel {name[:253]!r}. {suggest(name, known)} {fix}")


def cluster_names(value: Any, is_model: bool = False) -> Iterator[str]:
    """The ClusterModels that some JSON names: under a key with "model" in it, so in a matrix or a config too."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from cluster_names(item, "model" in key.lower() or (is_model and key == "values"))
    elif isinstance(value, list):
        for item in value:
            yield from cluster_names(item, is_model)
    elif is_model and isinstance(value, str) and value.startswith(CLUSTER):
        yield value.removeprefix(CLUSTER)


def at_endpoint(settings: Json, models: Mapping[str, ModelEndpoint]) -> Json:
    """A model's settings, with what its ClusterModel stands for. No other address, key or price goes with that name."""
    name = settings.get("model")
    if not (isinstance(name, str) and name.startswith(CLUSTER)):
        return settings
    if (endpoint := models.get(name := name.removeprefix(CLUSTER))) is None:
        raise UnknownClusterModel(name, models)
    fixed = ("model", "baseUrl", "apiKeyEnv", *(["price"] if endpoint.price else []))
    own = {field: value for field, value in settings.items() if field not in fixed}
    given = endpoint.model_dump(mode="json", include=set(ModelEndpoint.model_fields), exclude_none=True)
    return given | {field: value for field, value in own.items() if value is not None or field not in given}


def settings_at_endpoint(settings: ModelSettings, models: Mapping[str, ModelEndpoint]) -> ModelSettings:
    if not settings.model.startswith(CLUSTER):
        return settings
    return ModelSettings.model_validate(at_endpoint(settings.written(), models))
