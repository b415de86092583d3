"""Beam search, with the length and coverage penalties of Wu and others (2016)."""

import collections
import math
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.compat.contrib.rnn.parts import RNNCell
from tf1train.compat.contrib.seq2seq import helpers
from tf1train.compat.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from tf1train.compat.contrib.seq2seq.decoding import Decoder, map_structure
from tf1train.ops.contrib import ancestors, gather_tree

BeamSearchDecoderState = collections.namedtuple(
    "BeamSearchDecoderState", "cell_state log_probs finished lengths accumulated_attention_probs"
)
BeamSearchDecoderOutput = collections.namedtuple(
    "BeamSearchDecoderOutput", "scores predicted_ids parent_ids"
)
FinalBeamSearchDecoderOutput = collections.namedtuple(
    "FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output"
)


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Repeats each row of each tensor, so that its copies are neighbours."""

    def repeat(value: Any) -> tf.Tensor:
        value = tf.convert_to_tensor(value)
        if not value.shape.ndims:
            raise ValueError(f"{value} needs a known rank of at least 1.")
        repeated = tf.gather(value, tf.range(tf.shape(value)[0] * multiplier) // multiplier)
        if not tf.is_tensor(multiplier):
            rows = value.shape.dims[0] * multiplier
            repeated.set_shape(tf.TensorShape([rows]).concatenate(value.shape[1:]))
        return repeated

    with tf.name_scope(name, "tile_batch"):
        return map_structure(repeat, t)


def gather_tree_from_array(t: Any, parent_ids: Any, sequence_length: Any) -> tf.Tensor:
    """Sorts a history of [time, batch, beam, ...] as `gather_tree` sorts the tokens."""
    lengths = tf.to_int32(sequence_length)
    beams, _ = ancestors(tf.to_int32(parent_ids), tf.reduce_max(lengths, 1))
    steps, _, width = tf.unstack(tf.shape(beams), 3)
    beams = tf.where_v2(tf.range(steps)[:, None, None] < lengths, beams, tf.range(width))
    by_beam = tf.reshape(t, tf.concat([tf.shape(beams), [-1]], 0))
    return tf.reshape(tf.gather(by_beam, beams, batch_dims=2), tf.shape(t))


class BeamSearchDecoder(Decoder):
    """The cell sees [batch * beam, ...] and the state holds [batch, beam, ...]."""

    def __init__(
        self,
        cell: RNNCell,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: Any,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        self._cell, self._output_layer = cell, output_layer
        self._embedding_fn = helpers.embedder(embedding)
        start_tokens, self._end_token = helpers.checked_tokens(start_tokens, end_token)
        self._batch_size, self._beam_width = tf.size(start_tokens), beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._initial_cell_state = map_structure(self._split_batch_beams, initial_state)
        self._start_tokens = tf.tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)

    batch_size = property(lambda self: self._batch_size)
    tracks_own_finished = property(lambda self: True)

    @property
    def output_size(self) -> Any:
        width = tf.get_static_value(tf.convert_to_tensor(self._beam_width))
        return BeamSearchDecoderOutput(*[tf.TensorShape([width])] * 3)

    @property
    def output_dtype(self) -> Any:
        dtype = tf.nest.flatten(self._initial_cell_state)[0].dtype
        return BeamSearchDecoderOutput(dtype, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        # All beams start alike, so only the first is alive.
        idle = tf.zeros_like(self._start_tokens) + tf.range(self._beam_width) > 0
        zeros = tf.zeros_like(idle, self.output_dtype.scores)
        coverage = ()
        if self._coverage_penalty_weight:
            coverage = tf.zeros_like(_attention_of(self._initial_cell_state))
        state = BeamSearchDecoderState(
            self._initial_cell_state,
            tf.where(idle, zeros - math.inf, zeros),
            idle,
            tf.zeros_like(idle, tf.int64),
            coverage,
        )
        return idle, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with tf.name_scope(name, "BeamSearchDecoderStep"):
            merged = map_structure(self._merge_batch_beams, (inputs, state.cell_state))
            logits, cell_state = map_structure(self._split_batch_beams, self._cell(*merged))
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            output, new_state = self._best_beams(logits, state._replace(cell_state=cell_state))
            map_structure(_copy_shape, state, new_state)
            inputs = helpers.unless_all(
                new_state.finished, self._start_inputs, self._embedding_fn, output.predicted_ids
            )
        return output, new_state, inputs, new_state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        lengths = tf.cast(final_state.lengths, tf.int32)
        longest = tf.reduce_max(lengths, 1)
        tokens = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def reorder(history: Any) -> Any:
            if not isinstance(history, tf.TensorArray):
                return history
            return gather_tree_from_array(history.stack(), outputs.parent_ids, lengths)

        if self._reorder_tensor_arrays:
            cell_state = map_structure(reorder, final_state.cell_state)
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(tokens, outputs), final_state

    def _best_beams(self, logits: tf.Tensor, state: Any) -> tuple[Any, Any]:
        dtype, words = logits.dtype, tf.shape(logits)[-1]
        is_end = tf.equal(tf.range(words), self._end_token)
        finished = state.finished[..., None]
        # A finished beam goes on with the end token alone, at no cost.
        only_end = tf.where_v2(is_end, tf.zeros([], dtype), dtype.min)
        step = tf.where_v2(finished, only_end, tf.nn.log_softmax(logits))
        log_probs = state.log_probs[..., None] + step
        lengths = state.lengths[..., None] + tf.cast(~finished & ~is_end, tf.int64)
        scores = log_probs / ((5 + tf.cast(lengths, dtype)) / 6) ** self._length_penalty_weight
        coverage = state.accumulated_attention_probs
        if self._coverage_penalty_weight:
            coverage += _attention_of(state.cell_state) * tf.cast(~finished, dtype)
            # Padding gets no attention at all, and costs nothing.
            covered = tf.where(coverage > 0, tf.minimum(coverage, 1), tf.ones_like(coverage))
            penalty = tf.reduce_sum(tf.log(covered), 2, keepdims=True)
            scores += self._coverage_penalty_weight * penalty * tf.cast(finished, dtype)

        flat = [self._batch_size, -1]
        best, places = tf.nn.top_k(tf.reshape(scores, flat), self._beam_width)
        parents, tokens = places // words, places % words

        def inherit(value: Any) -> Any:
            return tf.gather(value, parents, batch_dims=1) if _rank(value) >= 2 else value

        was_finished = inherit(state.finished)
        output = BeamSearchDecoderOutput(best, tokens, parents)
        for value in output:
            value.set_shape(state.log_probs.shape)
        return output, BeamSearchDecoderState(
            map_structure(inherit, state.cell_state),
            tf.gather(tf.reshape(log_probs, flat), places, batch_dims=1),
            was_finished | tf.equal(tokens, self._end_token),
            inherit(state.lengths) + tf.cast(~was_finished, tf.int64),
            map_structure(inherit, coverage),
        )

    def _split_batch_beams(self, value: Any) -> Any:
        return _regroup(value, 1, [self._batch_size, self._beam_width])

    def _merge_batch_beams(self, value: Any) -> Any:
        return _regroup(value, 2, [self._batch_size * self._beam_width])


def _rank(value: Any) -> int:
    if isinstance(value, tf.TensorArray):
        return 0
    if value.shape.ndims is None:
        raise ValueError(f"A beam search needs to know the rank of {value}.")
    return value.shape.ndims


def _regroup(value: Any, axes: int, sizes: list[Any]) -> Any:
    """Replaces the first `axes` dimensions with `sizes`. Clocks and histories pass through."""
    if _rank(value) < axes:
        return value
    result = tf.reshape(value, tf.concat([sizes, tf.shape(value)[axes:]], 0))
    known = [tf.get_static_value(tf.convert_to_tensor(size)) for size in sizes]
    result.set_shape(tf.TensorShape(known).concatenate(value.shape[axes:]))
    return result


def _copy_shape(old: Any, new: Any) -> None:
    if isinstance(old, tf.Tensor):
        new.set_shape(old.shape)


def _attention_of(cell_state: Any) -> tf.Tensor:
    """The mean of the alignments over the layers, and over the mechanisms of each."""
    layers = (cell_state,) if isinstance(cell_state, AttentionWrapperState) else cell_state
    means = [
        tf.reduce_mean(tf.nest.flatten(layer.alignments), 0)
        for layer in (layers if isinstance(layers, tuple) else ())
        if isinstance(layer, AttentionWrapperState)
    ]
    if not means:
        raise ValueError("coverage_penalty_weight needs a cell in an AttentionWrapper.")
    return tf.reduce_mean(means, 0)
