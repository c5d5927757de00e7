"""An ONNX graph's convolutions and matrix products in int8. All that lies between them stays in float32."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from mpu_action.arrays import Arrays
from mpu_action.backbones.engines import OpenVINOSession
from mpu_action.export.gptq import InputStatistics, RoundedLayer, round_layer
from mpu_action.progress import progress_bar

_PATCHES = 8192  # for each layer, from all samples together
_FEWEST_PLACES = 32  # a layer that sees fewer, such as the head, costs nothing in float32
# Pooling averages out the rounding of late layers, but a network may amplify that of an early one. Each of
# those stays in float32 if it alone moves the features by more than this share of their spread over clips.
_EARLY_LAYERS = 12
_MOST_ERROR = 0.014


@dataclass
class _Layer:
    node: onnx.NodeProto
    weights: np.ndarray
    inputs: InputStatistics | None = None
    rounded: RoundedLayer | None = None

    @property
    def is_convolution(self) -> bool:
        return self.node.op_type == "Conv"

    @property
    def by_output(self) -> np.ndarray:
        """The weights as (O, C, K)."""
        weights = self.weights if self.is_convolution else self.weights.T
        return weights.reshape(*weights.shape[:2], -1)

    def attribute(self, name: str, default: int) -> list[int]:
        found = [list(each.ints) or [each.i] for each in self.node.attribute if each.name == name]
        return found[0] if found else [default] * (self.weights.ndim - 2)

    def observe(self, values: np.ndarray, patches: int, rng: np.random.Generator) -> None:
        values = np.moveaxis(values, 1, -1) if self.is_convolution else values
        places, kernel = values.shape[:-1], self.weights.shape[2:]
        if math.prod(places) < _FEWEST_PLACES:
            return
        axes = tuple(range(len(places)))
        windows = values
        if math.prod(kernel) > 1:
            padding = [(0, 0), *((size // 2, (size - 1) // 2) for size in kernel), (0, 0)]
            windows = sliding_window_view(np.pad(values, padding), kernel, axis=axes[1:])
        chosen = rng.choice(math.prod(places), min(patches, math.prod(places)), replace=False)
        self.inputs = self.inputs or InputStatistics(*self.by_output.shape[1:])
        sample = windows[np.unravel_index(chosen, places)].reshape(len(chosen), -1)
        self.inputs.add(values.min(axis=axes), values.max(axis=axes), sample)


def to_int8(graph: bytes, samples: Sequence[Arrays], cores: int) -> bytes:
    """Quantize the graph to int8, with each layer's ranges taken from `samples` of the graph's inputs."""
    model = onnx.load_from_string(graph)
    layers, output = _linear_layers(model.graph), model.graph.output[0].name
    exact = _observe(graph, layers, samples, cores)
    spread = np.sqrt(np.var([each[output] for each in exact], axis=0).sum())

    def is_harmless(layer: _Layer) -> bool:
        session = OpenVINOSession(_with_rounded(model, [layer]), cores)
        tried = (0, len(samples) // 2)
        errors = [np.linalg.norm(session(samples[each])[output] - exact[each][output]) for each in tried]
        return bool(np.mean(errors) <= _MOST_ERROR * spread)

    chosen = []
    with progress_bar("round", len(layers), "layer") as bar:
        for number, layer in enumerate(layers):
            if layer.inputs is not None:
                layer.rounded, layer.inputs = round_layer(layer.by_output, layer.inputs), None
                if number >= _EARLY_LAYERS or is_harmless(layer):
                    chosen.append(layer)
            bar.update()
    return _without_drift(_with_rounded(model, chosen), samples, exact, cores)


def _without_drift(graph: bytes, samples: Sequence[Arrays], exact: list[Arrays], cores: int) -> bytes:
    """Subtract each output's mean error, except from probabilities, which must stay between 0 and 1."""
    model, rough = onnx.load_from_string(graph), list(map(OpenVINOSession(graph, cores), samples))
    for name in (name for name in exact[0] if not name.endswith("probabilities")):
        errors = np.stack([ours[name] - theirs[name] for ours, theirs in zip(rough, exact, strict=True)])
        drift = errors.reshape(-1, errors.shape[-1]).mean(axis=0)
        for names in (each for node in model.graph.node for each in (node.input, node.output)):
            names[:] = [f"{each}.rough" if each == name else each for each in names]
        model.graph.initializer.append(numpy_helper.from_array(drift, f"{name}.drift"))
        model.graph.node.append(helper.make_node("Sub", [f"{name}.rough", f"{name}.drift"], [name]))
    return model.SerializeToString()


def _linear_layers(graph: onnx.GraphProto) -> list[_Layer]:
    constants, layers = {each.name: each for each in graph.initializer}, []
    for node in graph.node:
        if node.op_type in ("Conv", "MatMul") and node.input[1] in constants:
            layer = _Layer(node, numpy_helper.to_array(constants[node.input[1]]))
            plain = all(set(layer.attribute(name, 1)) <= {1} for name in ("group", "dilations"))
            if plain and (layer.is_convolution or layer.weights.ndim == 2):
                layers.append(layer)
    return layers


def _observe(graph: bytes, layers: list[_Layer], samples: Sequence[Arrays], cores: int) -> list[Arrays]:
    """Fills in the layers' `inputs`, and returns the graph's outputs for each sample."""
    model = onnx.load_from_string(graph)
    wanted = [each.name for each in model.graph.output]
    names = {layer.node.input[0] for layer in layers} - set(wanted)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    session, rng, outputs = OpenVINOSession(model.SerializeToString(), cores), np.random.default_rng(0), []
    with progress_bar("ranges", len(samples), "clip") as bar:
        for sample in samples:
            values = session(sample)
            for layer in layers:
                layer.observe(values[layer.node.input[0]], math.ceil(_PATCHES / len(samples)), rng)
            outputs.append({name: values[name] for name in wanted})
            bar.update()
    return outputs


def _with_rounded(model: onnx.ModelProto, layers: list[_Layer]) -> bytes:
    by_result, old = {layer.node.output[0]: layer for layer in layers}, model.graph
    constants = {each.name: each for each in old.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in old.node:
        nodes += (
            _rounded_nodes(by_result[node.output[0]], constants) if node.output[0] in by_result else [node]
        )
    used = {name for node in nodes for name in node.input}
    kept = [each for name, each in constants.items() if name in used]
    graph = helper.make_graph(nodes, old.name, old.input, old.output, kept)
    return helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    ).SerializeToString()


def _rounded_nodes(layer: _Layer, constants: dict[str, onnx.TensorProto]) -> list[onnx.NodeProto]:
    """The nodes that replace one layer with its int8 form. Their tensors are added to `constants`."""
    assert layer.rounded is not None
    node, rounded = layer.node, layer.rounded
    nodes: list[onnx.NodeProto] = []
    source, weights, result = node.input[0], rounded.weights, node.output[0]

    def constant(values: np.ndarray | np.generic) -> str:
        name = f"{result}.constant{len(constants)}"
        constants[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def apply(operation: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operation, inputs, [f"{result}.{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if layer.is_convolution and weights.shape[2] == 1 and not any(layer.attribute("pads", 0)):
        # OpenVINO would leave a strided 1×1 convolution in float32.
        strides = attributes.pop("strides", [1])
        if max(strides) > 1:
            source = apply("MaxPool", source, kernel_shape=[1] * len(strides), strides=strides)
    by_channel = (-1,) + (1,) * (layer.weights.ndim - 2)
    source = apply("Mul", source, constant(1 / rounded.input_steps.reshape(by_channel)))
    grid = constant(np.float32(1)), constant(np.uint8(rounded.input_zero))
    source = apply("DequantizeLinear", apply("QuantizeLinear", source, *grid), *grid)

    weights = weights.reshape(layer.weights.shape) if layer.is_convolution else weights[:, :, 0].T
    grid = constant(rounded.output_steps), constant(np.zeros(len(rounded.bias), np.int8))
    restored = apply("DequantizeLinear", constant(weights), *grid, axis=0 if layer.is_convolution else 1)
    bias = rounded.bias
    if len(node.input) > 2:
        bias = bias + numpy_helper.to_array(constants[node.input[2]])
    apply("Add", apply(node.op_type, source, restored, **attributes), constant(bias.reshape(by_channel)))
    nodes[-1].output[0] = result
    return nodes
