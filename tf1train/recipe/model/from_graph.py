"""Models that come from a graph file: one that a run stored, or one that an old job left."""

import dataclasses
import functools
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf1train.checkpoints.stored_graphs import IMAGES, LOGITS
from tf1train.data.preprocessing import Preprocessing
from tf1train.errors import OptionError
from tf1train.graph_import import modes
from tf1train.graph_import.extraction import Pass, Search, pass_between
from tf1train.graph_import.flags import in_words
from tf1train.graph_import.heads import Kind
from tf1train.graph_import.network import Network
from tf1train.graph_import.pixels import pixels_of
from tf1train.graph_import.scaling import Scaling, shown_scaling
from tf1train.graph_import.statistics import never_updated
from tf1train.graph_import.stored import Stored
from tf1train.graph_import.wiring import VARIABLES, GraphError, node_name
from tf1train.io.text import printable
from tf1train.recipe.command_options import Ends
from tf1train.recipe.model.load import Arrays
from tf1train.recipe.pixel_scale import rescaled_as, scaled_as, viewed_as
from tf1train.recipe.settings import Input
from tf1train.serving.saved_model import DESCRIPTION, PREPROCESSED

logger = logging.getLogger(__name__)


def stored_network(file: Path, values: Arrays, shape: tuple[int, int, int]) -> Network:
    stored = Stored.read(file, values)
    with stored.naming():
        found = pass_between(stored.graph, f"{IMAGES}:0", f"{LOGITS}:0")
        pixels = pixels_of(found, None, None)
        if pixels.shape != shape:
            sides = "×".join(map(str, pixels.shape))
            raise GraphError(f"takes {sides} pictures. For another size, give --model again.")
        for node, deed in modes.training_ops(found.graph, list(found.graph.nodes.values())):
            logger.warning("This model stays in training mode: %s %s.", printable(node.name), deed)
            break
        return Network(found, pixels, stored)


@dataclasses.dataclass(frozen=True)
class OldGraph:
    found: Pass
    network: Network
    # What tf1train wrote into its own export: `class_names` and `preprocessing`.
    description: Mapping[str, Any]
    scaling: Scaling | None
    # The stored names of the variables that it reads, and a variance that was never updated.
    variables: frozenset[str]
    stale_variance: str | None

    @classmethod
    def open(
        cls, stored: Stored, ends: Ends, wanted: Input, *, features: str | None = None
    ) -> "OldGraph":
        """With `features`, it ends at that tensor, and not at class scores."""
        meta = stored.meta
        notes = meta.collection_def[DESCRIPTION].bytes_list.value
        is_export = bool(notes) and not ends.are_given
        if is_export and features:
            # Its other signatures scale the pictures themselves.
            plain = stored.graph[meta.signature_def[PREPROCESSED].inputs["images"].name]
            is_export = node_name(features) in stored.graph.downstream([plain])
        if is_export:
            served = meta.signature_def[PREPROCESSED]
            ends = Ends(served.inputs["images"].name, served.outputs["probabilities"].name)
        with stored.naming():
            search = Search(stored, ends.input_tensor, ends.fed)
            opened, errors = [], []
            for found in (
                search.passes_to(features) if features else search.passes(ends.output_tensor)
            ):
                # At a tensor that the user names, the user's word on its scale holds.
                is_said = is_export or (ends.input_tensor and wanted.says_the_scale)
                is_open = found.dtype.is_floating and is_said
                scaling = None if is_open else shown_scaling(search.graph, found)
                try:
                    opened.append((found, _network(found, scaling, wanted, stored), scaling))
                except GraphError as error:
                    errors.append(error)
            if not opened:
                raise errors[0]
            found, network, scaling = opened[0]
            if not all(network.agrees_with(other) for _, other, _ in opened[1:]):
                raise search.doubt_between([rival for rival, _, _ in opened])
            stale = None
            if not is_export:
                stale = never_updated(search.graph, found.graph, found.averages, stored)
        names = (name for name, node in found.graph.nodes.items() if node.op in VARIABLES)
        variables = frozenset(stored.keys.get(name, (name,))[0] for name in names)
        description = json.loads(notes[0]) if is_export else {}
        return cls(found, network, description, scaling, variables, stale)

    @property
    def changes(self) -> list[str]:
        """What it took to get out of training mode, in words."""
        return [*in_words(self.found.setting), *self.found.edits]

    def summary(self) -> str:
        found, classes = self.found, f"{self.network.num_classes} classes"
        classes += " with a sigmoid each" if self.network.independent else ""
        if found.head.kind is Kind.FEATURES:
            classes = f"{self.network.num_classes:,} features"
        return printable(", ".join([f"{found.input} to {found.output}", classes, *self.changes]))

    @functools.cached_property
    def knows_its_scale(self) -> bool:
        return bool(self.description or self.scaling) or self.network.ignores_the_scale()

    def preprocessing(self, wanted: Input) -> Preprocessing:
        """Its scale is `raw` where neither the graph nor the user says."""
        stored, shape = self.description.get("preprocessing"), self.network.pixels.shape
        if stored:
            usual = Preprocessing.from_json(stored)
        else:
            usual = Preprocessing(shape=shape, short_side=min(shape[:2]))
            usual = usual.scaled_by(*(self.scaling or Scaling()).statistics())
        shown = viewed_as(wanted, usual)
        asked = rescaled_as(wanted, shown) if stored else scaled_as(wanted, shown)
        if not self.scaling:
            return asked
        if self.scaling.reverses_channels and asked.is_blue_first:
            raise OptionError("This graph puts blue first itself. Leave --channel_order out.")
        # The graph's constants belong to a channel's place, whichever colour is there.
        shown = dataclasses.replace(shown, channel_order=asked.channel_order)
        matters = wanted.mean or wanted.std or (wanted.normalization and self.scaling.is_supposed)
        if matters and asked != shown:
            flags = "--normalization" if wanted.normalization else "--mean and --std"
            twice = f" If they were scaled twice, add --input_tensor={printable(self.found.input)}."
            raise OptionError(
                f"This graph scales its pictures itself, from 0 to 255. Leave {flags} out."
                + (twice if self.found.dtype.is_floating else "")
            )
        return shown


def _network(found: Pass, scaling: Scaling | None, wanted: Input, stored: Stored) -> Network:
    pixels = pixels_of(found, wanted.image_size, wanted.channels)
    if scaling:
        pixels = dataclasses.replace(
            pixels, reverses_channels=scaling.reverses_channels, standardises=scaling.standardises
        )
    network = Network(found, pixels, stored)
    if network.mixes_examples:
        raise GraphError(
            "is in training mode: a picture's scores depend on the others in its batch. "
            "Save the graph with is_training=False, or for a batch of 1."
        )
    if not network.matches_the_uncut:
        raise GraphError(
            f"cannot be cut from {found.input} to {found.output}: the cut scores a test picture "
            "otherwise than the whole. Name other ends with --input_tensor and --output_tensor."
        )
    return network
