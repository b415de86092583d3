"""The optimizers that a name selects, with the learning rates that suit them."""

from typing import Any

# For a step of 128 examples, from scratch.
LEARNING_RATES = {
    "sgd": 0.5,
    "momentum": 0.12,
    "nesterov": 0.12,
    "dgc_momentum": 0.12,
    "rmsprop": 5e-4,
    "adam": 1e-3,
    "adamw": 2e-3,
    "adamax": 1e-3,
}
ADAPTIVE = frozenset({"rmsprop", "adam", "adamw", "adamax"})


def make_optimizer(name: str, learning_rate: Any, **arguments: Any) -> Any:
    """A new optimizer. `arguments` go to its constructor."""
    import tensorflow.compat.v1 as tf

    from tf1train.optimizers import AdamaxOptimizer, AdamWOptimizer, DGCMomentumOptimizer

    choices: dict[str, tuple[Any, dict[str, Any]]] = {
        "sgd": (tf.train.GradientDescentOptimizer, {}),
        "momentum": (tf.train.MomentumOptimizer, {"momentum": 0.9}),
        "nesterov": (tf.train.MomentumOptimizer, {"momentum": 0.9, "use_nesterov": True}),
        "dgc_momentum": (DGCMomentumOptimizer, {}),
        "rmsprop": (tf.train.RMSPropOptimizer, {}),
        "adam": (tf.train.AdamOptimizer, {}),
        "adamw": (AdamWOptimizer, {}),
        "adamax": (AdamaxOptimizer, {}),
    }
    if name.lower() not in choices:
        raise ValueError(f"Unknown optimizer {name!r}. Choose from {', '.join(choices)}.")
    constructor, defaults = choices[name.lower()]
    return constructor(learning_rate, **{**defaults, **arguments})
