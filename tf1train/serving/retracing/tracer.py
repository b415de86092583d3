"""Goes through a frozen graph from its outputs, and builds each op that they need again."""

import collections
import re
from collections.abc import Mapping, MutableMapping, Sequence

import tensorflow.compat.v1 as tf

from tf1train.graph_import.wiring import Wiring, add_body, node_name, operands, port
from tf1train.serving.function import Function
from tf1train.serving.retracing.control import Value, loop, with_replaced
from tf1train.serving.retracing.lists import LIST_OPS, new_array
from tf1train.serving.retracing.nodes import as_it_is
from tf1train.serving.retracing.structure import Condition, Loop, Structure
from tf1train.serving.retracing.substitutes import SUBSTITUTES
from tf1train.serving.retracing.tables import Table

_Known = MutableMapping[str, Value]
_HANDS_ON = re.compile(
    r"(Ref)?(Identity|Enter|Switch|NextIteration)|LoopCond|Snapshot|(Stop|Prevent)Gradient|Print"
    r"|CheckNumerics(V2)?|EnsureShape|PlaceholderWithDefault"
)
# Converters want axes, sizes and kernels as constants of the very function that reads them.
_SMALL = 64


class RetracingError(Exception):
    """Its text names the op, in the form that `converting` looks for."""


def retraced(function: Function, tables: Mapping[str, Table]) -> Function:
    """Control edges are left out, and with them the assertions."""
    # A loop would keep its values for a gradient.
    tf.experimental.output_all_intermediates(False)
    with tf.Graph().as_default() as graph:
        given = {
            name: tf.placeholder(spec.dtype, spec.shape, _as_node_name(name))
            for name, spec in function.specs.items()
        }
        known = {function.inputs[name]: tensor for name, tensor in given.items()}
        known |= {f"{name}:0": table for name, table in tables.items()}
        with tf.name_scope("model"):
            values = _Tracer(function.graph_def).values(list(function.outputs.values()), known)
        outputs = {
            name: tf.identity(value, _as_node_name(name)).name
            for name, value in zip(function.outputs, values, strict=True)
        }
        fills = [table.initializer().name for table in tables.values() if table.has_text_keys]
    graph_def = graph.as_graph_def()
    for node in (*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)):
        node.attr.pop("_lower_using_switch_merge", None)
    inputs = {name: tensor.name for name, tensor in given.items()}
    return Function(graph_def, inputs, outputs, function.specs, fills)


def _as_node_name(name: str) -> str:
    return re.sub(r"^(?=[\W_])", "x", re.sub(r"[^\w./-]", "_", name, flags=re.ASCII))


class _Tracer:
    def __init__(self, graph_def: tf.GraphDef) -> None:
        self._graph = Wiring(graph_def)
        self._structure = Structure(self._graph)
        # Each function's arguments and results, once its nodes have been added to the graph.
        self._bodies: dict[str, tuple[list[str], list[str]]] = {}

    def values(self, tensors: Sequence[str], known: _Known) -> list[Value]:
        """Adds what it builds on the way to `known`."""
        pending = list(reversed(tensors))
        while pending:
            if pending[-1] in known:
                pending.pop()
                continue
            node = self._graph[pending[-1]]
            try:
                part = self._structure.ending_at(node)
                needs = part.needs if part else operands(node)
                if unknown := [tensor for tensor in needs if tensor not in known]:
                    pending += reversed(unknown)
                    continue
                if node.op.removeprefix("Stateless") in ("While", "If"):
                    known.update(self._functional(node, tensors, known))
                else:
                    known.update(self._built(node, part, known))
                if known[pending.pop()] is None:
                    raise ValueError("this output has no substitute")
            except (ValueError, TypeError, LookupError, AttributeError, tf.errors.OpError) as error:
                raise RetracingError(f"Cannot retrace the op {node.op}: {error}") from error
        return [_at_hand(known[tensor]) for tensor in tensors]

    def _built(
        self, node: tf.NodeDef, part: Loop | Condition | None, known: _Known
    ) -> dict[str, Value]:
        if isinstance(part, Loop):
            return self._loop(part, known)
        if isinstance(part, Condition):
            results = tf.cond(
                tf.reshape(known[part.predicate], []),
                lambda: self._within(part.if_true, known),
                lambda: self._within(part.if_false, known),
                strict=True,
            )
            return dict(zip(part.results, results, strict=True))
        outputs = self._op(node, [_at_hand(known[tensor]) for tensor in operands(node)])
        outputs = outputs if isinstance(outputs, list) else [outputs]
        return {f"{node.name}:{at}": output for at, output in enumerate(outputs)}

    def _within(self, tensors: Sequence[str], outer: _Known, **own: Value) -> list[Value]:
        return self.values(tensors, collections.ChainMap(own, outer))

    def _loop(self, part: Loop, known: _Known) -> dict[str, Value]:
        def inside(tensors: Sequence[str], state: Sequence[Value]) -> list[Value]:
            return self._within(tensors, known, **dict(zip(part.variables, state, strict=True)))

        last = loop(
            lambda *state: inside([part.goes_on], state)[0],
            lambda *state: inside(part.following, state),
            [known[tensor] for tensor in part.first],
        )
        return {tensor: last[at] for tensor, at in part.results.items()}

    def _op(self, node: tf.NodeDef, given: list[Value]) -> Value:
        if _HANDS_ON.fullmatch(node.op):
            # Only the branch that is taken reads its output of a switch.
            return [given[0]] * 2
        if node.op == "IdentityN":
            return given
        if node.op == "TensorArrayV3":
            return new_array(given[0], self._uses_of(node))
        if node.op in LIST_OPS:
            return LIST_OPS[node.op](*given)
        if node.op in SUBSTITUTES:
            return SUBSTITUTES[node.op](node, *given)
        if node.op in self._graph.functions:
            return self._call(node.op, given)
        if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            return self._call(node.attr["f"].func.name, given)
        return as_it_is(node, *given)

    def _uses_of(self, array: tf.NodeDef) -> set[str]:
        graph = self._graph
        users = (n for n in graph.nodes.values() if n.op.startswith("TensorArray") and n.input)
        through = ("Identity", "Enter", "Switch")
        return {n.op for n in users if graph.source(n.input[0], through) == f"{array.name}:0"}

    def _functional(
        self, node: tf.NodeDef, wanted: Sequence[str], known: _Known
    ) -> dict[str, Value]:
        """TensorFlow 2's loop or condition, without the outputs that only its gradient reads."""
        readers = self._graph.upstream(wanted)
        read = [*wanted, *(tensor for reader in readers for tensor in operands(reader))]
        ports = sorted({port(tensor) for tensor in read if node_name(tensor) == node.name})
        given = [known[tensor] for tensor in operands(node)]
        if node.op.endswith("If"):
            results = tf.cond(
                given[0],
                lambda: self._call(node.attr["then_branch"].func.name, given[1:], ports),
                lambda: self._call(node.attr["else_branch"].func.name, given[1:], ports),
                strict=True,
            )
        else:
            test, body = (node.attr[key].func.name for key in ("cond", "body"))
            ports = sorted({*ports, *self._read_by(test, [0])})
            while more := self._read_by(body, ports).difference(ports):
                ports = sorted({*ports, *more})

            def whole(state: Sequence[Value]) -> list[Value]:
                return with_replaced(given, dict(zip(ports, state, strict=True)))

            results = loop(
                lambda *state: self._call(test, whole(state))[0],
                lambda *state: self._call(body, whole(state), ports),
                [given[at] for at in ports],
            )
        return {f"{node.name}:{at}": result for at, result in zip(ports, results, strict=True)}

    def _call(
        self, function: str, given: Sequence[Value], ports: Sequence[int] | None = None
    ) -> list[Value]:
        arguments, results = self._body(function)
        wanted = results if ports is None else [results[at] for at in ports]
        return self.values(wanted, dict(zip(arguments, given, strict=True)))

    def _read_by(self, function: str, ports: Sequence[int]) -> set[int]:
        """The places of the arguments that these results need."""
        arguments, results = self._body(function)
        needed = {f"{node.name}:0" for node in self._graph.upstream(results[at] for at in ports)}
        return {at for at, argument in enumerate(arguments) if argument in needed}

    def _body(self, function: str) -> tuple[list[str], list[str]]:
        graph = self._graph
        if function not in self._bodies:
            scope, declared = f"function_{len(self._bodies)}", graph.functions[function].signature
            arguments = [graph.add(f"{scope}_argument", "_Arg", []) for _ in declared.input_arg]
            self._bodies[function] = arguments, add_body(graph, function, scope, arguments)
        return self._bodies[function]


def _at_hand(value: Value) -> Value:
    """A small constant or a kernel from outside a loop or a branch is made again inside it."""
    is_outside = isinstance(value, tf.Tensor) and value.graph is not tf.get_default_graph()
    if not is_outside or value.op.type != "Const":
        return value
    if value.shape.num_elements() <= _SMALL or value.shape.rank > 2:
        return tf.constant(tf.get_static_value(value), value.dtype)
    return value
