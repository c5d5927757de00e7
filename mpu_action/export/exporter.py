"""The steps of an export: trace, verify, lower the precision, calibrate and write."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpu_action.backbones import engines
from mpu_action.errors import InputError
from mpu_action.export.calibration import Calibration
from mpu_action.files import check_destination
from mpu_action.model.export_folder import Export, write_export
from mpu_action.model.folder import identity, read_model
from mpu_action.model.model import Model
from mpu_action.progress import Notes
from mpu_action.video.clips import Frames
from mpu_action.video.workers import Workers, worker_count

_TOLERANCE = 1e-3


def export_model(
    folder: Path,
    precision: str,
    clips: Sequence[Path],
    early_stop: bool,
    notes: Notes,
    fps: float | None = None,
) -> Export:
    exported_identity, model = identity(folder), read_model(folder)
    check_destination(folder)
    engine = engines.first_working("auto" if precision == "float32" else "openvino")
    if cause := engines.why_not(precision, engine):
        raise InputError(f"{cause}, so its effect cannot be measured here. int8 works on every CPU")
    if early_stop and not model.backbone.has_views:
        raise InputError(f"{folder}: only a model from `test --save-model` has views to stop between")
    with Workers(fps=fps, notes=notes) as workers:
        calibration = Calibration(model, engine, clips, workers, notes) if clips else None
        try:
            graph = _verified_graph(model, engine)
        except InputError as error:
            raise InputError(f"{folder} cannot be exported: {error}") from None
        graphs, export = {"float32": graph}, Export()
        if calibration is not None:
            if precision == "int8":
                from mpu_action.export.int8 import to_int8

                graphs["int8"] = to_int8(graph, calibration.sample_inputs(), worker_count())
            export = calibration.calibrated(precision, graphs, early_stop)
    write_export(folder, exported_identity, export, graphs)
    return export


def _verified_graph(model: Model, engine: str) -> bytes:
    """Trace the float32 graph, and check that it matches torch on a clip of another shape."""
    from mpu_action.export.tracing import to_onnx

    height, width = model.backbone.least_shape or (120, 120)
    graph, clip = to_onnx(model, _drifting_pattern(height, width + 40)), _drifting_pattern(height + 56, width)
    try:
        session = engines.open_session(engine, graph, "float32", worker_count())
        exported = model.backbone.with_session(session).embed(clip)
    except Exception as error:  # each engine has errors of its own
        raise InputError(f"{engine} cannot run its network ({engines.cause_of(error)})") from None
    model.backbone.start("cpu")  # a GPU would compute in float16
    for name, expected in model.backbone.embed(clip).items():
        if name in ("features", "logits", *model.scorer.reads) and not (
            name in exported
            and exported[name].shape == expected.shape
            and np.linalg.norm(exported[name] - expected) <= _TOLERANCE * np.linalg.norm(expected)
        ):
            raise InputError(f"as ONNX it would not give the same {name}")
    return graph


def _drifting_pattern(height: int, width: int) -> Frames:
    rows, columns, colours = np.indices((height, width, 3))
    waves = [
        np.sin(rows / 7 + colours + time * columns / 900)
        * np.cos(columns / 5 + rows * columns / 800 - time / 9)
        for time in range(65)
    ]
    return Frames(np.uint8(127 + 127 * np.stack(waves)), fps=25)
