"""Which models exist and which options they take. Commands read this before TensorFlow loads."""

import dataclasses
import difflib
import importlib
import math
import pkgutil
from collections.abc import Collection
from typing import NoReturn

from tf1train.errors import UserError
from tf1train.models import networks
from tf1train.models.own import is_own
from tf1train.models.spec import ModelSpec

DEFAULT_MODEL = "resnet18"
# A new head on the features of a stored graph.
FEATURES_MODEL = "stored_graph"
STEMS = ("auto", "7x7", "3x3", "3x3_stride2")
DATA_FORMATS = ("auto", "NHWC", "NCHW")

MODELS: dict[str, ModelSpec] = {
    name: spec
    for file in pkgutil.iter_modules(networks.__path__)
    for name, spec in importlib.import_module(f"{networks.__name__}.{file.name}").MODELS.items()
}


def _called_by_the_recipe(*_: object) -> NoReturn:
    raise ValueError("Only the built-in models are built by name. Call your own function.")


# The recipe calls the user's function, which brings its own regularisers and layout.
_OWN = ModelSpec(_called_by_the_recipe, head_scope="", weight_decay=0.0, layouts=("NHWC",))
_ON_FEATURES = dataclasses.replace(_OWN, head_scope="logits")


def model_spec(name: str) -> ModelSpec:
    if name == FEATURES_MODEL:
        return _ON_FEATURES
    if is_own(name):
        return _OWN
    if name not in MODELS:
        near = difflib.get_close_matches(name, MODELS, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise UserError(f"There is no model {name!r}.{hint} The models are {', '.join(MODELS)}.")
    return MODELS[name]


def resolve_stem(name: str, stem: str, image_size: int | None, pretrained: bool = False) -> str:
    """The stem that `auto` stands for. It stays `auto` for a model that has only its own."""
    choose = model_spec(name).choose_stem
    return choose(image_size, pretrained) if choose and stem == "auto" else stem


def model_with(variable_names: Collection[str]) -> str | None:
    """The model that the scopes of another program's checkpoint give away."""
    scopes = {name.partition("/")[0] for name in variable_names}
    return next((name for name, spec in MODELS.items() if spec.telltale_scope in scopes), None)


def check_options(
    name: str,
    stem: str = "auto",
    data_format: str = "auto",
    stride_on_1x1: bool = False,
    weight_decay: float | None = None,
) -> None:
    """Raises `UserError` for an unknown model, or an option that this model does not take."""
    spec = model_spec(name)
    if stem not in STEMS:
        raise UserError(f"stem must be one of {', '.join(STEMS)}, not {stem!r}.")
    if data_format not in DATA_FORMATS:
        raise UserError(
            f"data_format must be one of {', '.join(DATA_FORMATS)}, not {data_format!r}."
        )
    if weight_decay is not None and not 0 <= weight_decay < math.inf:
        raise UserError(f"weight_decay must be zero or more, not {weight_decay}.")
    if stem != "auto" and not spec.choose_stem:
        raise UserError(f"{name} has a fixed stem, so leave stem at auto.")
    if stride_on_1x1 and not spec.bottleneck:
        raise UserError(f"{name} has no bottleneck blocks, so stride_on_1x1 does not apply to it.")
    if data_format not in ("auto", *spec.layouts):
        raise UserError(f"{name} works in {spec.layouts[0]} only, so leave data_format at auto.")
