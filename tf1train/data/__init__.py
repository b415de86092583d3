"""Data sets as they lie on disk, turned into batches that depend only on a seed and a position."""

from typing import TYPE_CHECKING

from tf1train._lazy import lazy_exports

if TYPE_CHECKING:
    from tf1train.data.augmentation import Augmentation
    from tf1train.data.bad_examples import explain
    from tf1train.data.dataset import Dataset, open_dataset
    from tf1train.data.images import read_image
    from tf1train.data.pipeline import evaluation_batches, training_batches
    from tf1train.data.preprocessing import Preprocessing
    from tf1train.data.split import Split

__all__ = [
    "Augmentation",
    "Dataset",
    "Preprocessing",
    "Split",
    "evaluation_batches",
    "explain",
    "open_dataset",
    "read_image",
    "training_batches",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Augmentation": "augmentation",
        "Dataset": "dataset",
        "Preprocessing": "preprocessing",
        "Split": "split",
        "evaluation_batches": "pipeline",
        "explain": "bad_examples",
        "open_dataset": "dataset",
        "read_image": "images",
        "training_batches": "pipeline",
    },
)
