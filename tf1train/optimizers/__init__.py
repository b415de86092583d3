"""Optimizers that `tf.train` lacks, and learning-rate schedules."""

from typing import TYPE_CHECKING

from tf1train._lazy import lazy_exports

if TYPE_CHECKING:
    from tf1train.optimizers.adamax import AdamaxOptimizer
    from tf1train.optimizers.adamw import AdamWOptimizer
    from tf1train.optimizers.dgc import DGCMomentumOptimizer
    from tf1train.optimizers.schedules import cosine_decay, piecewise_decay, warm_up

__all__ = [
    "AdamWOptimizer",
    "AdamaxOptimizer",
    "DGCMomentumOptimizer",
    "cosine_decay",
    "piecewise_decay",
    "warm_up",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "AdamWOptimizer": "adamw",
        "AdamaxOptimizer": "adamax",
        "DGCMomentumOptimizer": "dgc",
        "cosine_decay": "schedules",
        "piecewise_decay": "schedules",
        "warm_up": "schedules",
    },
)
