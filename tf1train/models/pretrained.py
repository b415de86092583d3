"""Reads ResNet weights with torchvision's names, from a file or the Hugging Face Hub."""

import importlib
import os
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tf1train.errors import UserError
from tf1train.models.catalog import MODELS, ModelSpec, model_spec

_HUB_PREFIX = "hf:"
_HUB_FILE = "model.safetensors"
_NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}

# Each of torchvision's names -> our name, and torchvision's shape with None where any size will do.
Layout = dict[str, tuple[str, tuple[int | None, ...]]]


def is_pretrained_source(path: str | os.PathLike[str]) -> bool:
    """Whether `path` names such weights, and not a TensorFlow checkpoint."""
    text = os.fspath(path)
    return text.startswith(_HUB_PREFIX) or text.lower().endswith(".safetensors")


def model_in(source: str | os.PathLike[str]) -> str:
    """The name of the ResNet whose weights these are."""
    tensors = _read(os.fspath(source))
    if name := _fitting_model(tensors):
        return name
    raise UserError(
        f"{source} holds none of {', '.join(_resnets())} with torchvision's names. "
        f"For resnet18, {_mismatch(tensors, _layout(MODELS['resnet18']))}."
    )


def load_pretrained(
    source: str | os.PathLike[str], model_name: str
) -> dict[str, NDArray[np.float32]]:
    """The value of each of the model's variables, head included, from `hf:owner/name` or a file."""
    source, spec = os.fspath(source), model_spec(model_name)
    if spec.family != "resnet":
        raise UserError(
            f"Weights with torchvision's names fit only {', '.join(_resnets())}, not {model_name}."
        )
    tensors = _read(source)
    layout = _layout(spec)
    if problem := _mismatch(tensors, layout):
        if fitting := _fitting_model(tensors):
            raise UserError(
                f"{source} holds a {fitting}, not a {model_name}. Use --model={fitting}."
            )
        raise UserError(f"{source} is not a {model_name} with torchvision's names: {problem}.")
    # PyTorch keeps kernels as [out, in, height, width] and matrices as [out, in].
    orders = {4: (2, 3, 1, 0), 2: (1, 0), 1: (0,)}
    return {
        name: np.ascontiguousarray(tensors[key].transpose(orders[len(shape)]), np.float32)
        for key, (name, shape) in layout.items()
    }


def kernel_scale(values: Mapping[str, NDArray[np.float32]]) -> float:
    """The typical size of a convolution's weights: the median of the kernels' deviations."""
    return float(np.median([value.std() for value in values.values() if value.ndim == 4]))


def _resnets() -> list[str]:
    return [name for name, spec in MODELS.items() if spec.family == "resnet"]


def _fitting_model(tensors: dict[str, NDArray[Any]]) -> str | None:
    return next((n for n in _resnets() if not _mismatch(tensors, _layout(MODELS[n]))), None)


def _extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"Pretrained weights need the package {module.partition('.')[0]}. "
            "Install it with: pip install huggingface_hub safetensors"
        ) from error


def _download(source: str) -> str:
    hub, errors = _extra("huggingface_hub"), _extra("huggingface_hub.errors")
    repository = source.removeprefix(_HUB_PREFIX)
    try:
        return str(hub.hf_hub_download(repository, _HUB_FILE))
    except errors.HFValidationError as error:
        raise UserError(
            f"{source} does not name a model. Write it as hf:timm/resnet18.a1_in1k."
        ) from error
    except Exception as error:  # The Hub's HTTP client, and so its errors, vary with its version.
        missing = (errors.RepositoryNotFoundError, errors.EntryNotFoundError)
        if isinstance(error, missing) and not isinstance(error, errors.LocalEntryNotFoundError):
            raise UserError(
                f"The Hugging Face Hub has no {_HUB_FILE} in {repository} that you may read. "
                "Check the name; for a private model, set HF_TOKEN."
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Cannot download {source}: {cause}\nCheck the network and HF_HUB_OFFLINE, or fetch "
            f"{_HUB_FILE} of {repository} on another machine and give that file's path."
        ) from error


def _read(source: str) -> dict[str, NDArray[Any]]:
    safetensors = _extra("safetensors")
    path = _download(source) if source.startswith(_HUB_PREFIX) else os.path.expanduser(source)
    try:
        with open(path, "rb") as file:
            entries = safetensors.deserialize(file.read())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or not a safetensors file: {error}.") from error
    tensors = {}
    for key, entry in entries:
        if key.endswith("num_batches_tracked"):
            continue
        if entry["dtype"] == "BF16":  # NumPy lacks this type: the upper half of a float32.
            values = (np.frombuffer(entry["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif entry["dtype"] in ("F16", "F32", "F64"):
            values = np.frombuffer(entry["data"], f"<f{int(entry['dtype'][1:]) // 8}")
        else:
            raise UserError(f"{path} holds {key} as {entry['dtype']}; only floats can be loaded.")
        # DataParallel and torch.compile put these in front of every name.
        tensors[re.sub(r"^((module|_orig_mod)\.)+", "", key)] = values.reshape(entry["shape"])
    return tensors


def _layout(spec: ModelSpec) -> Layout:
    layout: Layout = {}

    def add(conv: str, norm: str, scope: str, shape: tuple[int, int | None, int, int]) -> None:
        layout[f"{conv}.weight"] = f"{scope}/weights", shape
        for theirs, ours in _NORM_NAMES.items():
            layout[f"{norm}.{theirs}"] = f"{scope}/BatchNorm/{ours}", shape[:1]

    add("conv1", "bn1", "stem/conv1", (64, None, 7, 7))
    channels = 64
    for stage, depth in enumerate(spec.depths):
        width = 64 << stage
        convs = [(width, 1), (width, 3), (4 * width, 1)] if spec.bottleneck else [(width, 3)] * 2
        for block in range(depth):
            key, scope = f"layer{stage + 1}.{block}", f"stage{stage + 1}/block{block + 1}"
            if channels != convs[-1][0]:
                shape = convs[-1][0], channels, 1, 1
                add(f"{key}.downsample.0", f"{key}.downsample.1", f"{scope}/shortcut", shape)
            for n, (outputs, size) in enumerate(convs, start=1):
                shape = outputs, channels, size, size
                add(f"{key}.conv{n}", f"{key}.bn{n}", f"{scope}/conv{n}", shape)
                channels = outputs
    layout["fc.weight"] = "logits/weights", (None, channels)
    layout["fc.bias"] = "logits/biases", (None,)
    return layout


def _mismatch(tensors: dict[str, NDArray[Any]], layout: Layout) -> str | None:
    """The first difference between what a file holds and what a model needs."""
    for key, (_, shape) in layout.items():
        if key not in tensors:
            return f"it lacks {key}"
        found = tensors[key].shape
        if len(found) != len(shape) or any(
            size not in (None, actual) for size, actual in zip(shape, found, strict=True)
        ):
            return f"{key} has the shape {list(found)} instead of {list(shape)}"
    if extra := sorted(tensors.keys() - layout.keys()):
        return f"it also holds {extra[0]}"
    return None
