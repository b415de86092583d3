"""The start of a run that trains a new head: any stored model, and one of its tensors."""

import contextlib
import functools
import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tf1train.errors import CheckpointError, OptionError, UserError
from tf1train.graph_import.places import whole_model_at
from tf1train.io.text import printable
from tf1train.models.catalog import FEATURES_MODEL
from tf1train.recipe.command_options import Choice, CommandOptions
from tf1train.recipe.model.load import Trained, doubts_of
from tf1train.recipe.settings import Features, Input, TrainOptions
from tf1train.recipe.stored_run import Origin, Source, is_a_run_on_features

if TYPE_CHECKING:
    from tf1train.graph_import.stored import Stored
    from tf1train.recipe.model.backbone import Backbone
    from tf1train.recipe.model.from_graph import OldGraph

logger = logging.getLogger(__name__)


def source_of(options: TrainOptions) -> Source | None:
    """It reads nothing yet, since the weights may be gone by the time of a resume."""
    path = options.weights.pretrained_ckpt_path
    if not path:
        return None
    model, tensor = options.model.model, options.features.feature_tensor
    if tensor and not is_a_run_on_features(path, tensor):
        return FeatureSource(path, options)
    if not tensor and not model and whole_model_at(path):
        return FeatureSource(path, options)
    return Source(path, model)


def advice_on_features(options: TrainOptions) -> str:
    """A further paragraph, for weights that fit no model but come with their graph."""
    with contextlib.suppress(UserError):
        trained = Trained(Choice(options.weights.pretrained_ckpt_path))
        return f"\n{_needs_a_tensor(trained.stored(CommandOptions.of({})))}"
    return ""


def _needs_a_tensor(stored: "Stored") -> str:
    from tf1train.graph_import.features import candidates

    return (
        f"To train a new head on {stored.file}, name its features with --feature_tensor."
        + candidates(stored)
    )


class FeatureSource(Source):
    def __init__(self, path: str, options: TrainOptions) -> None:
        super().__init__(path, FEATURES_MODEL)
        self._tensor = options.features.feature_tensor
        names = options.given & {*Features.options(), *Input.options()}
        self._options = CommandOptions.of({name: options[name] for name in names})

    @functools.cached_property
    def origin(self) -> Origin:
        return Origin(FEATURES_MODEL, preprocessing=self._graph.preprocessing(self._options.input))

    @functools.cached_property
    def values(self) -> Mapping[str, np.ndarray]:
        return self._graph.network.values

    @functools.cached_property
    def backbone(self) -> "Backbone":
        from tf1train.recipe.model.backbone import Backbone

        network = self._graph.network
        return Backbone.of(network.features, network.pixels.shape)

    @functools.cached_property
    def _graph(self) -> "OldGraph":
        options, trained = self._options, Trained(Choice(str(self._path)))
        stored = trained.stored(options)
        from tf1train.graph_import.features import candidates
        from tf1train.recipe.model.from_graph import OldGraph

        if not self._tensor:
            raise OptionError(_needs_a_tensor(stored))
        try:
            graph = OldGraph.open(stored, options.ends, options.input, features=self._tensor)
        except CheckpointError as error:
            problem = str(error).replace("--output_tensor", "--feature_tensor")
            raise CheckpointError(
                problem + ("" if "\n" in problem else candidates(stored)),
                file=error.file,
                cause=error.cause,
            ) from error
        is_scaled = options.input.says_the_scale or graph.knows_its_scale
        if doubts := doubts_of(options, is_scaled, graph.stale_variance, graph.found.input):
            raise UserError("\n".join(doubts))
        logger.info("Graph: %s, from %s.", printable(stored.file.name), graph.summary())
        trained.mention_averages(options.averages, graph.variables)
        logger.info("Preprocessing: %s.", graph.preprocessing(options.input))
        return graph
