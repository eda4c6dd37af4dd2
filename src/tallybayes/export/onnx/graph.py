"""Building an ONNX graph from standard operators, with arithmetic that reads as NumPy's does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partialmethod, reduce
from operator import add
from typing import Any

import numpy as np

from ...errors import require
from ...features.operations import CannotExport
from ...kernels import Array

onnx = require("onnx", "onnx")

# The first with operators for strings. ONNX Runtime has it from release 1.18.
_OPSET, _IR_VERSION = 20, 9
MOST_BYTES = 2**31 - 2**24  # A protocol buffer's limit, less some room for the nodes.
_SEARCH_WIDTH = 32  # How many values each step of a search compares.
_POWERS_OF_TWO = 2.0 ** np.arange(-1022, 1024)


def is_unicode(text: str) -> bool:
    """Whether a file can hold it. Python's strings may also have lone surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


class Tensor:
    """A value in a graph. A Python int beside one is an int64, and a float is a double."""

    __array_ufunc__ = None

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __call__(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        """The result of an operator whose first input this is."""
        return self.graph.node(operator, self, *others, **attributes)[0]

    __add__, __sub__ = partialmethod(__call__, "Add"), partialmethod(__call__, "Sub")
    __mul__, __truediv__ = partialmethod(__call__, "Mul"), partialmethod(__call__, "Div")
    __mod__, __matmul__ = partialmethod(__call__, "Mod"), partialmethod(__call__, "MatMul")
    __lt__, __gt__ = partialmethod(__call__, "Less"), partialmethod(__call__, "Greater")
    __and__, __or__ = partialmethod(__call__, "And"), partialmethod(__call__, "Or")
    __invert__, equals = partialmethod(__call__, "Not"), partialmethod(__call__, "Equal")
    where = partialmethod(__call__, "Where")  # condition.where(if_true, if_false)

    def cast(self, dtype: Any) -> Tensor:
        return self("Cast", to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def index_into(self, table: Any) -> Tensor:
        """table[self]"""
        return self.graph.node("Gather", table, self)[0]

    def sum(self, axis: int, keep: bool = False) -> Tensor:
        return self("ReduceSum", [axis], keepdims=int(keep))

    def any(self) -> Tensor:
        """Along the second axis, which stays."""
        return self.cast(np.int64).sum(1, keep=True) > 0

    def wrapping_sum(self) -> Tensor:
        """Of hashes, along the second axis. ReduceSum may round them, or stop at the largest int64."""
        return self("CumSum", 1)("Gather", [-1], axis=1)

    def count_below(self, values: Array) -> Tensor:
        """For each number of a matrix, how many of the sorted `values` are below it."""
        largest = np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max
        padding = np.full(_SEARCH_WIDTH - len(values) % _SEARCH_WIDTH, largest)
        blocks = np.append(values, padding).reshape(-1, _SEARCH_WIDTH)
        asked = self("Unsqueeze", [2])
        if len(blocks) == 1:
            return (asked > blocks[0, : len(values) + 1]).cast(np.int64).sum(2)
        block = self.count_below(blocks[:-1, -1])
        return block * _SEARCH_WIDTH + (asked > block.index_into(blocks)).cast(np.int64).sum(2)

    def look_up(self, keys: Array, values: Any, otherwise: Any) -> Tensor:
        """For each number, the whole number that is given for its key: the first, if the key repeats."""
        if not len(keys):
            return self.equals(self).cast(np.int64) * 0 + otherwise
        values = np.broadcast_to(values, len(keys)).astype(np.int64)
        keys, first = np.unique(keys.view(np.int64) if keys.dtype == np.uint64 else keys, return_index=True)
        at = self.count_below(keys[:-1])
        return at.index_into(keys).equals(self).where(at.index_into(values[first]), otherwise)

    def mixed(self) -> Tensor:
        """`mix` of kernels/base.h. The high half of its product is put together from 32-bit parts."""

        def halves(value: Tensor) -> tuple[Tensor, Tensor]:
            high = value.cast(np.uint64)("BitShift", np.uint64(32), direction="RIGHT").cast(np.int64)
            return high, value("BitwiseAnd", 2**32 - 1)

        value, factor = self("BitwiseXor", 0x2D358DCCAA6C78A5), 0x9E3779B97F4A7C15
        (high, low), (by_high, by_low) = halves(value), divmod(factor, 2**32)
        carried, middle = halves(high * by_low + halves(low * by_low)[0])
        upper = high * by_high + carried + halves(low * by_high + middle)[0]
        return upper("BitwiseXor", value * (factor - 2**64))

    def bits(self) -> Tensor:
        """The bit patterns of finite doubles, as int64. This opset has no operator that reinterprets them."""
        size = self("Abs")
        exponent = size.count_below(_POWERS_OF_TWO[1:])
        digits = (size / exponent.index_into(_POWERS_OF_TWO) * 2.0**52).cast(np.int64)
        return exponent * 2**52 + digits + (self < 0.0).where(-(2**63), 0)


class Graph:
    """Equal constants and equal nodes are made once."""

    def __init__(self, taken: Iterable[str]) -> None:
        # No name that we make can be one of those `taken`.
        self._prefix = "_" * (1 + max((len(name) - len(name.lstrip("_")) for name in taken), default=0))
        self._made: dict[Any, list[Tensor]] = {}
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._size = 0

    def _declared(self, name: str, dtype: Any, shape: Sequence[int]) -> Any:
        element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return onnx.helper.make_tensor_value_info(name, element, ["rows", *shape])

    def input(self, name: str, dtype: Any, width: int) -> Tensor:
        self._inputs.append(self._declared(name, dtype, [width]))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: Any, shape: Sequence[int]) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(self._declared(name, dtype, shape))

    def require_room(self, size: int) -> None:
        """Refuse unless so many more bytes would fit."""
        if self._size + size > MOST_BYTES:
            raise CannotExport("this model to ONNX, whose files end at 2 GB", "Prune it, or export to .mjs.")

    def constant(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, object if isinstance(value, str) else None)
        if array.dtype.kind == "i" and not isinstance(value, np.ndarray):
            array = array.astype(np.int64)
        key = array.dtype.str, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes()
        if key not in self._made:
            self.require_room(array.nbytes)
            self._size += array.nbytes
            self._made[key] = [Tensor(self, f"{self._prefix}{len(self._made)}")]
            self._constants.append(onnx.numpy_helper.from_array(array, self._made[key][0].name))
        return self._made[key][0]

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[Tensor]:
        names = [self.constant(value).name for value in inputs]
        key = operator, tuple(names), repr(attributes)
        if key not in self._made:
            made = [f"{self._prefix}{len(self._made)}.{at}" for at in range(outputs)]
            self._made[key] = [Tensor(self, name) for name in made]
            self._nodes.append(onnx.helper.make_node(operator, names, made, **attributes))
        return self._made[key]

    def joined(self, tensors: Sequence[Any], axis: int = 1) -> Tensor:
        return self.node("Concat", *tensors, axis=axis)[0] if len(tensors) > 1 else self.constant(tensors[0])

    def added(self, tensors: Sequence[Any]) -> Tensor:
        return reduce(add, map(self.constant, tensors))

    def serialised(self, metadata: dict[str, str]) -> bytes:
        helper = onnx.helper
        needed, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "tallybayes", self._inputs, self._outputs, constants)
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="tallybayes",
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()
