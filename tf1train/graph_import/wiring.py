"""A graph as messages, to be searched and edited before TensorFlow sees any of it.

Importing a graph already runs some of its ops, and fails on any op that has since been dropped.
"""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.errors import UserError
from tf1train.graph.control_flow import functions_in
from tf1train.io.text import printable

Test = Callable[[tf.NodeDef], object]

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
READS = frozenset({"Identity", "ReadVariableOp"})
SWITCHES = frozenset({"Switch", "RefSwitch"})
SELECTS = frozenset({"Select", "SelectV2"})
MERGES = frozenset({"Merge", "RefMerge"})


class GraphError(UserError):
    """Says what is wrong with a graph, as the rest of a sentence that starts with its file."""

    def __init__(self, problem: str) -> None:
        super().__init__("\n".join(map(printable, problem.split("\n"))))


class TrainingModeError(GraphError):
    """With another setting of its flags, the graph may do."""


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def port(tensor: str) -> int:
    return int(tensor.partition(":")[2])


def with_port(tensor: str) -> str:
    return tensor if ":" in tensor or tensor.startswith("^") else f"{tensor}:0"


def operands(node: tf.NodeDef) -> list[str]:
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def attribute(node: tf.NodeDef, name: str, **default: Any) -> tf.AttrValue:
    """Files may leave out those that have their default, and indexing would add an empty one."""
    return node.attr[name] if name in node.attr else tf.AttrValue(**default)


def definition_of(registry: tf.Graph, op: str) -> Any:
    try:
        return registry.op_def_for_type(op)
    except (tf.errors.NotFoundError, RuntimeError):
        return None


def stored_shape(node: tf.NodeDef) -> list[int]:
    """That of a constant or a variable, and otherwise none."""
    if node.op == "Const":
        return [axis.size for axis in node.attr["value"].tensor.tensor_shape.dim]
    return [axis.size for axis in attribute(node, "shape").shape.dim if node.op in VARIABLES]


def become(node: tf.NodeDef, op: str, inputs: Iterable[str], **attributes: tf.AttrValue) -> None:
    """Keeps the node's name, and so its consumers."""
    node.CopyFrom(tf.NodeDef(name=node.name, op=op, input=list(inputs), attr=attributes))


def pass_on(node: tf.NodeDef, tensor: str) -> None:
    kind = attribute(node, "dtype" if "dtype" in node.attr else "T")
    waits = node.input[len(operands(node)) :]
    become(node, "Identity", [tensor, *waits], T=kind)


class Wiring:
    """Tensors are named with their ports, as in `x:0`.

    `bulk` has the values of large constants whose nodes lack them, so that copies cost little.
    """

    def __init__(
        self, graph_def: tf.GraphDef, bulk: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.bulk = bulk or {}
        self.graph_def = tf.GraphDef()
        self.graph_def.CopyFrom(graph_def)
        self.nodes = {node.name: node for node in self.graph_def.node}
        self.functions = {f.signature.name: f for f in self.graph_def.library.function}
        for node in self.graph_def.node:
            node.input[:] = list(map(with_port, node.input))

    def __getitem__(self, tensor: str) -> tf.NodeDef:
        if (name := node_name(tensor)) not in self.nodes:
            raise GraphError(f"is incomplete: it has no node {name}.")
        return self.nodes[name]

    def copy(self) -> "Wiring":
        return Wiring(self.graph_def, self.bulk)

    def add(self, name: str, op: str, inputs: Iterable[str], /, **attributes: tf.AttrValue) -> str:
        while name in self.nodes:
            name += "_"
        self.nodes[name] = self.graph_def.node.add(name=name, op=op, input=inputs, attr=attributes)
        return f"{name}:0"

    def add_constant(self, name: str, array: np.ndarray) -> str:
        value = tf.AttrValue(tensor=tf.make_tensor_proto(array))
        return self.add(name, "Const", [], value=value, dtype=tf.AttrValue(type=value.tensor.dtype))

    def add_integers(self, name: str, values: Iterable[int]) -> str:
        return self.add_constant(name, np.array(list(values), np.int32))

    def redirect(self, replacements: dict[str, str]) -> None:
        for node in self.graph_def.node:
            for index, tensor in enumerate(node.input):
                if tensor in replacements:
                    node.input[index] = replacements[tensor]

    def upstream(
        self, tensors: Iterable[str], *, stop: Test = lambda _: False, controls: bool = False
    ) -> list[tf.NodeDef]:
        """The nodes that `tensors` need, nearest first. Those to `stop` at are included."""
        found = {node_name(tensor): self[tensor] for tensor in tensors}
        pending = collections.deque(found.values())
        while pending:
            node = pending.popleft()
            for tensor in () if stop(node) else node.input if controls else operands(node):
                if (name := node_name(tensor)) not in found:
                    found[name] = self[tensor]
                    pending.append(found[name])
        return list(found.values())

    def downstream(self, sources: Iterable[tf.NodeDef], through: Test = lambda _: True) -> set[str]:
        """The names of `sources`, and of the nodes that their values reach `through` others."""
        consumers = self.consumers()
        found = {node.name for node in sources}
        pending = list(found)
        while pending:
            fresh = {n.name for n in consumers[pending.pop()] if through(n)} - found
            found |= fresh
            pending += fresh
        return found

    def consumers(self) -> dict[str, list[tf.NodeDef]]:
        found = collections.defaultdict(list)
        for node in self.graph_def.node:
            for tensor in operands(node):
                found[node_name(tensor)].append(node)
        return found

    def source(self, tensor: str, through: Iterable[str] = READS) -> str:
        """Follows first operands back through ops of these types."""
        kinds, seen = set(through), set()
        while (node := self[tensor]).op in kinds and operands(node) and tensor not in seen:
            seen.add(tensor)
            tensor = node.input[0]
        return tensor

    def constant(self, tensor: str) -> np.ndarray | None:
        node = self[self.source(tensor)]
        if node.op != "Const":
            return None
        known = self.bulk.get(node.name)
        return tf.make_ndarray(node.attr["value"].tensor) if known is None else known

    def with_called(self, nodes: Iterable[tf.NodeDef]) -> Iterator[tf.NodeDef]:
        """`nodes`, and those of the functions that they call at any depth."""
        nodes = list(nodes)
        yield from nodes
        yield from (node for function in self.called_by(nodes) for node in function.node_def)

    def called_by(self, nodes: Iterable[tf.NodeDef]) -> list[Any]:
        found: dict[str, Any] = {}
        pending = list(nodes)
        while pending:
            node = pending.pop()
            for name in (node.op, *functions_in(node.attr.values())):
                if name in self.functions and name not in found:
                    found[name] = self.functions[name]
                    pending += found[name].node_def
        return list(found.values())

    def part(self, tensors: Iterable[str]) -> tf.GraphDef:
        """What `tensors` need, in the order of the whole."""
        needed = {node.name for node in self.upstream(tensors, controls=True)}
        nodes = [node for node in self.graph_def.node if node.name in needed]
        part = tf.GraphDef(node=nodes, versions=self.graph_def.versions)
        part.library.function.extend(self.called_by(nodes))
        return part


def add_body(graph: Wiring, function: str, scope: str, arguments: Sequence[str]) -> list[str]:
    """Adds the function's nodes under `scope`, reading `arguments`. Returns its results."""
    body, registry = graph.functions[function], tf.Graph()
    while any(name.startswith(f"{scope}/") for name in graph.nodes):
        scope += "_"
    given = dict(zip((one.name for one in body.signature.input_arg), arguments, strict=True))
    nodes = {node.name: node for node in body.node_def}

    def renamed(tensor: str) -> str:
        if tensor in given:
            return given[tensor]
        if tensor.startswith("^"):
            return f"^{scope}/{tensor[1:]}"
        # A function names an op's outputs, as in `node:batch_mean:0`.
        name, output, index = tensor.split(":")
        return f"{scope}/{name}:{_first_port(registry, nodes[name], output) + int(index)}"

    for node in body.node_def:
        inputs = [renamed(t) for t in node.input if not (t.startswith("^") and t[1:] in given)]
        graph.add(f"{scope}/{node.name}", node.op, inputs, **node.attr)
    return [renamed(body.ret[result.name]) for result in body.signature.output_arg]


def output_types(registry: tf.Graph, graph: Wiring, node: tf.NodeDef) -> list[tf.DType]:
    function = graph.functions.get(node.op)
    definition = function.signature if function else definition_of(registry, node.op)
    if definition is None:
        raise GraphError(f"has {node.name} ({node.op}), an op that this TensorFlow does not have.")
    known = {declared.name: declared.default_value for declared in definition.attr} | dict(
        node.attr
    )
    types: list[int] = []
    for declared in definition.output_arg:
        if declared.type_list_attr:
            types += known[declared.type_list_attr].list.type
        else:
            count = known[declared.number_attr].i if declared.number_attr else 1
            types += [declared.type or known[declared.type_attr].type] * count
    return list(map(tf.as_dtype, types))


def _first_port(registry: tf.Graph, node: tf.NodeDef, output: str) -> int:
    port = 0
    for declared in getattr(definition_of(registry, node.op), "output_arg", []):
        if declared.name == output:
            break
        if declared.type_list_attr:
            port += len(attribute(node, declared.type_list_attr).list.type)
        else:
            port += attribute(node, declared.number_attr, i=1).i
    return port
