import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from mpu_action.backbones.engines import open_session
from mpu_action.export.calibration import changes, threshold_shift
from mpu_action.export.gptq import InputStatistics, round_layer
from mpu_action.export.int8 import to_int8
from mpu_action.scoring.answers import Answers


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected - expected.mean())


def one_layer(operation, weights, *more, **attributes):
    constants = [
        numpy_helper.from_array(each.astype("f4"), f"w{i}") for i, each in enumerate((weights, *more))
    ]
    node = helper.make_node(operation, ["x", *(each.name for each in constants)], ["y"], **attributes)
    rank = weights.ndim if operation == "Conv" else 3
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * rank) for name in "xy")
    x.type.tensor_type.shape.dim[1 if operation == "Conv" else 2].dim_value = 16
    graph = helper.make_graph([node], "layer", [x], [y], constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10
    ).SerializeToString()


def is_rounded(graph):
    return any(
        each.data_type == onnx.TensorProto.INT8 for each in onnx.load_from_string(graph).graph.initializer
    )


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.parametrize(
    ("operation", "shapes", "attributes"),
    [
        ("Conv", [(2, 16, 12, 12), (8, 16, 3, 3), (8,)], {"pads": [1] * 4}),
        ("Conv", [(2, 16, 11, 12), (8, 16, 1, 1)], {"strides": [2, 2]}),
        ("Conv", [(1, 16, 4, 8, 8), (8, 16, 3, 1, 1), (8,)], {"pads": [1, 0, 0] * 2}),
        ("MatMul", [(2, 100, 16), (16, 8)], {}),
    ],
)
def test_a_layer_keeps_its_output_though_its_channels_differ_a_hundredfold(
    operation, shapes, attributes, engine, rng
):
    sizes = np.logspace(-1, 1, 16).reshape(-1, *[1] * (len(shapes[0]) - 2 if operation == "Conv" else 0))
    weights = [rng.normal(size=shape) for shape in shapes[1:]]
    weights[0] /= sizes if operation == "Conv" else sizes[:, None]
    *samples, new = ({"x": (rng.uniform(-0.5, 1, shapes[0]) * sizes).astype("f4")} for _ in range(9))
    graph = one_layer(operation, *weights, **attributes)
    rounded = to_int8(graph, samples, cores=1)
    exact, rough = (open_session(engine, each, "float32", 1)(new)["y"] for each in (graph, rounded))
    assert is_rounded(rounded) and 0 < error(rough, exact) < 0.03


def test_a_layer_that_amplifies_rounding_stays_in_float32(rng):
    """It takes the small difference of two large inputs."""
    weights = np.zeros((16, 1))
    weights[:2, 0] = 1, -1
    samples = [
        {"x": (rng.uniform(size=(1, 100, 1)) + rng.normal(0, 1e-3, (1, 100, 16))).astype("f4")}
        for _ in range(4)
    ]
    assert not is_rounded(to_int8(one_layer("MatMul", weights), samples, cores=1))


def test_feedback_beats_rounding_each_weight_alone_and_survives_dead_channels(rng):
    inputs = (rng.normal(size=(4000, 20)) @ rng.normal(size=(20, 200))).clip(min=0).astype("f4")
    inputs[:, :10] = 0
    weights, statistics = rng.normal(size=(30, 200, 1)).astype("f4"), InputStatistics(200, 1)
    statistics.add(inputs.min(0), inputs.max(0), inputs[:2000])
    layer, new = round_layer(weights, statistics), inputs[2000:]
    alone = np.rint(weights[:, :, 0] * layer.input_steps / layer.output_steps[:, None])
    ours, plain = (
        (new / layer.input_steps) @ each.T * layer.output_steps for each in (layer.weights[:, :, 0], alone)
    )
    expected = new @ weights[:, :, 0].T
    assert error(ours + layer.bias, expected) < 0.6 * error(plain, expected)
    pairs = layer.weights.astype(int).reshape(30, -1, 2)
    assert np.abs(pairs.sum(axis=2)).max() == 127 and np.abs(pairs).max() > 100  # 255 · 127 fits in 16 bits


def test_the_threshold_follows_the_scores_near_it(rng):
    before = rng.normal(size=500)
    assert threshold_shift(before, 2 * before + 3, threshold=1.0) == pytest.approx(4, abs=0.1)
    assert threshold_shift(before, rng.permutation(before), threshold=1.0) == 0


def test_changed_decisions_count_names_and_rejections_but_not_the_closest_class_of_an_unknown():
    before = Answers(np.array([0.0, 0, 2, 2, 0]), np.array([0, 1, 0, 1, 1]), None).decided(1, 2)
    after = Answers(np.array([1.5, 0, 3, 1, 1]), np.array([0, 0, 1, 1, 1]), None).decided(2, 2)
    assert changes(before, after, unknown=2) == {
        "clips": 5,
        "rejected_before": 2,
        "rejected_after": 1,
        "decisions_changed": 2,
        "closest_changed": 2,
    }
