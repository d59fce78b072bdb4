"""A user's own DSPy program, as a `python` variant."""

from collections.abc import Mapping
from typing import Any

from bakeoff_core.spec.base import Json
from bakeoff_runners.templates import as_text
from bakeoff_runners.usercode.chat import chat
from bakeoff_runners.usercode.types import Result


class DspyProgram:
    """Runs a `dspy.Module` on the columns named by `inputs`, and answers with the field `output` of its prediction.

    In the variant's `config`, `lm` holds the model fields of a chat variant, and `instructions` each predictor's text.
    """

    def __init__(self, module: Any, *, inputs: list[str], output: str) -> None:
        self._module, self._inputs, self._output = module, inputs, output

    def compiled(self, config: Mapping[str, Any]) -> Any:
        """A copy of the module with these instructions, to call or to `save`."""
        module = self._module.deepcopy()
        predictors = dict(module.named_predictors())
        for name, text in config.get("instructions", {}).items():
            if name not in predictors:
                raise ValueError(f"config.instructions names {name!r}, and the predictors are {', '.join(predictors)}")
            predictors[name].signature = predictors[name].signature.with_instructions(text)
        return module

    def execute(self, case: Json, config: Json) -> Result:
        import dspy

        from bakeoff_runners.optimizers.dspy_models import language_model

        if "lm" not in config:
            raise ValueError("set config.lm to the program's model, such as {model: openai/gpt-5.4-mini}")
        module, steps = self.compiled(config), list[tuple[Any, Json, Any]]()
        with dspy.context(lm=language_model(lambda said: chat(messages=said, **config["lm"]).text), trace=steps):
            prediction = module(**{column: case[column] for column in self._inputs})
        names = {id(predictor): name for name, predictor in module.named_predictors()}
        trajectory = [
            {"role": role, "agent": names[id(predictor)], "content": content}
            for predictor, given, gave in steps
            if id(predictor) in names
            for role, content in (
                ("system", predictor.signature.instructions),
                ("user", _fields(given)),
                ("assistant", _fields(gave)),
            )
        ]
        return Result(prediction[self._output], trajectory=trajectory)


def _fields(values: Any) -> str:
    return as_text({name: str(value) for name, value in values.items()})
