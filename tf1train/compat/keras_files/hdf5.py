"""What an `.h5` file holds, as plain data. No other file is read on its word."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tf1train.errors import CheckpointError
from tf1train.io import limits
from tf1train.io.text import printable

WAY_ROUND = (
    "Build the model with its own code under `tf1train run`, call model.load_weights(FILE), and "
    "then tf.saved_model.simple_save(keras.backend.get_session(), FOLDER, inputs, outputs). "
    "That folder opens here."
)

# A layer's, each after its name.
Weights = list[tuple[str, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Content:
    # As JSON.
    config: str
    # By the names of the model's own layers.
    weights: dict[str, Weights]
    version: str
    backend: str

    @property
    def is_standalone(self) -> bool:
        """Whether Keras wrote it before it became a name for `tf.keras`."""
        return bool(re.fullmatch(r"2\.[0-3]\.\d+", self.version))


def read(file: Path) -> Content:
    try:
        with h5py.File(file, "r") as root:
            _refuse_other_files(file, root)
            return _content(file, root)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise refusal(file, f"is damaged, or not an HDF5 file of Keras: {error}") from error


def refusal(file: Path, problem: str) -> CheckpointError:
    problem = printable(problem)
    return CheckpointError(f"{file} {problem}", file=file, cause=f"it {problem}")


def _content(file: Path, root: h5py.File) -> Content:
    if "model_config" not in root.attrs:
        if "layer_names" in root.attrs or "model_weights" in root or "layers" in root:
            raise refusal(file, f"holds only weights, and not the model's layers. {WAY_ROUND}")
        raise refusal(file, "is an HDF5 file, but holds no Keras model.")
    version = _text(root.attrs.get("keras_version", "1"))
    if version.startswith("3."):
        raise refusal(file, "is from Keras 3. Open it there, and write a folder with model.export.")
    if not version.startswith("2."):
        raise refusal(file, "is from Keras 1. Load it in Keras 2, and save it again.")
    layers = root["model_weights"]
    weights = {
        layer: [(name, layers[layer][name][()]) for name in _names(layers[layer], "weight_names")]
        for layer in _names(layers, "layer_names")
    }
    backend = _text(root.attrs.get("backend", "tensorflow"))
    return Content(_text(root.attrs["model_config"]), weights, version, backend)


def _refuse_other_files(file: Path, root: h5py.File) -> None:
    """Links and external storage are found without being followed."""
    links: dict[str, Any] = {}
    root.visititems_links(links.__setitem__)
    outside = [name for name, link in links.items() if not isinstance(link, h5py.HardLink)]
    entries = {} if outside else {name: root[name] for name in links}
    arrays = {name: entry for name, entry in entries.items() if isinstance(entry, h5py.Dataset)}
    outside += (name for name, array in arrays.items() if array.external or array.is_virtual)
    if outside:
        raise refusal(file, f"is refused: its entry {outside[0]} is kept elsewhere, or is a link.")
    size = sum((array.size or 0) * array.dtype.itemsize for array in arrays.values())
    limits.check_unpacking(str(file), file.stat().st_size, size)
    limits.check_arrays(str(file), size, "Use a machine with more.")


def _names(group: h5py.Group, key: str) -> list[str]:
    """A long list is stored in numbered parts."""
    numbered = itertools.takewhile(
        group.attrs.__contains__, (f"{key}{n}" for n in itertools.count())
    )
    parts = [key] if key in group.attrs else numbered
    return [_text(name) for part in parts for name in group.attrs[part]]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
