"""Which models exist and which options they take. Commands read this before TensorFlow loads."""

import dataclasses
import difflib
import math

from tf1train.errors import UserError

STEMS = ("auto", "7x7", "3x3", "3x3_stride2")
DATA_FORMATS = ("auto", "NHWC", "NCHW")
# The 7x7 stem and its pool shrink a side four times, which leaves too little of smaller images.
_LARGEST_SMALL_IMAGE = 64


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    family: str
    # The model's own L2 factor.
    weight_decay: float = 1e-4
    # The variables whose shapes depend on the number of classes have names that start with this.
    head_scope: str = "logits"
    # Residual blocks in each stage.
    depths: tuple[int, ...] = ()
    bottleneck: bool = False
    groups: int = 1
    # Three 3x3 convolutions stand in for the 7x7 one.
    deep_stem: bool = False

    @property
    def takes_stem(self) -> bool:
        return self.family in ("resnet", "se_resnext")


MODELS: dict[str, ModelSpec] = {
    "resnet18": ModelSpec("resnet", depths=(2, 2, 2, 2)),
    "resnet34": ModelSpec("resnet", depths=(3, 4, 6, 3)),
    "resnet50": ModelSpec("resnet", depths=(3, 4, 6, 3), bottleneck=True),
    "resnet101": ModelSpec("resnet", depths=(3, 4, 23, 3), bottleneck=True),
    "resnet152": ModelSpec("resnet", depths=(3, 8, 36, 3), bottleneck=True),
    "se_resnext50": ModelSpec("se_resnext", depths=(3, 4, 6, 3), bottleneck=True, groups=32),
    "se_resnext101": ModelSpec("se_resnext", depths=(3, 4, 23, 3), bottleneck=True, groups=32),
    "se_resnext152": ModelSpec(
        "se_resnext", depths=(3, 8, 36, 3), bottleneck=True, groups=64, deep_stem=True
    ),
    "resnet18_slim": ModelSpec("resnet18_slim", head_scope="Resnet_18/logits"),
    "srnet": ModelSpec("srnet", weight_decay=2e-4, head_scope="ip"),
    "stn_classifier": ModelSpec("stn_classifier"),
}


def model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        near = difflib.get_close_matches(name, MODELS, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise UserError(f"There is no model {name!r}.{hint} The models are {', '.join(MODELS)}.")
    return MODELS[name]


def resolve_stem(name: str, stem: str, image_size: int | None, pretrained: bool = False) -> str:
    """The stem that `auto` stands for. It stays `auto` for a model that has only its own."""
    if stem != "auto" or not model_spec(name).takes_stem:
        return stem
    small = image_size is not None and image_size <= _LARGEST_SMALL_IMAGE
    return "3x3_stride2" if small and not pretrained else "7x7"


def check_options(
    name: str,
    *,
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
    if stem != "auto" and not spec.takes_stem:
        raise UserError(f"{name} has a fixed stem, so leave stem at auto.")
    if stride_on_1x1 and not spec.bottleneck:
        raise UserError(f"{name} has no bottleneck blocks, so stride_on_1x1 does not apply to it.")
    if data_format == "NCHW" and spec.family == "stn_classifier":
        raise UserError(f"{name} works in NHWC only, so leave data_format at auto.")
