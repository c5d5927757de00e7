"""The steps of an export: trace, verify, lower the precision, calibrate and write."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpu_action.errors import InputError
from mpu_action.export.trial import Trial, require_enough
from mpu_action.recognizer.export_folder import Export, write_export
from mpu_action.recognizer.model_folder import Model, check_destination, read_manifest, read_model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.onnx_backbones import onnx_backbone
from mpu_action.recognizer.videos import Frames, Video, each_video
from mpu_action.recognizer.workers import Workers, worker_count
from mpu_action.runtime import engines
from mpu_action.runtime.views import ViewReader
from mpu_action.video.errors import VideoError

_TOLERANCE = 1e-3


def export_model(
    folder: Path, precision: str, clips: Sequence[Path], early_stop: bool, notes: Notes
) -> Export:
    checksums, model = read_manifest(folder).get("sha256"), read_model(folder)
    check_destination(folder)
    engine = engines.first_working("auto" if precision == "float32" else "openvino")
    if cause := engines.why_not(precision, engine):
        raise InputError(f"{cause}, so its effect cannot be measured here. int8 works on every CPU")
    if early_stop and not (model.backbone.settings.get("whole") and _has_views(model)):
        raise InputError(f"{folder}: only an I3D or TSM from `test --save-model` has views to stop between")
    with Workers() as workers:
        videos = _readable(clips, workers, notes) if precision != "float32" or early_stop else []
        try:
            graph, export = _verified_graph(model, engine)
        except InputError as error:
            raise InputError(f"{folder} cannot be exported: {error}") from None
        graphs = {"float32": graph}
        if videos:
            trial = Trial(model, engine, export.view_frames, videos, workers, notes)
            if precision == "int8":
                from mpu_action.export.int8 import to_int8

                graphs["int8"] = to_int8(graph, trial.sample_inputs(), worker_count())
            export = trial.calibrated(precision, graphs, early_stop)
    if read_manifest(folder).get("sha256") != checksums:  # the export would pass for that model's
        raise InputError(f"{folder}: another model was saved there meanwhile; run `mpu-action export` again")
    write_export(folder, export, graphs)
    return export


def _has_views(model: Model) -> bool:
    settings = model.backbone.settings
    return bool(settings["kind"] == "checkpoint" and settings["model"]["type"] != "FrameRecognizer")


def _readable(clips: Sequence[Path], workers: Workers, notes: Notes) -> list[Video]:
    videos = []
    for video, result in workers.map(lambda clip: None, each_video(clips, fps=1)):
        if isinstance(result, VideoError):
            notes(f"Left out {result}")
        elif not isinstance(video, VideoError):
            videos.append(video)
    videos = list(dict.fromkeys(videos))
    require_enough(len(videos))
    return videos


def _verified_graph(model: Model, engine: str) -> tuple[bytes, Export]:
    """It must give what torch gives, on a clip of another shape than the one that it was traced with."""
    from mpu_action.export.tracing import network_of, to_onnx

    least = ViewReader(model.backbone.settings["pipeline"], 1).least_shape if _has_views(model) else None
    height, width = least or (120, 120)
    network = network_of(model, _drifting_pattern(height, width + 40))
    graph, clip = to_onnx(network), _drifting_pattern(height + 56, width)
    try:
        session = engines.open_session(engine, graph, "float32", worker_count())
        exported = onnx_backbone(model, session, network.view_frames).features(clip)
    except Exception as error:  # each engine has errors of its own
        raise InputError(f"{engine} cannot run its network ({engines.cause_of(error)})") from None
    model.backbone.start()
    for name, expected in model.backbone.features(clip).items():
        values = exported.get(name, expected)
        if values.shape != expected.shape or not (
            np.linalg.norm(values - expected) <= _TOLERANCE * np.linalg.norm(expected)
        ):
            raise InputError(f"as ONNX it would not give the same {name}")
    return graph, Export(view_frames=network.view_frames)


def _drifting_pattern(height: int, width: int) -> Frames:
    rows, columns, colours = np.indices((height, width, 3))
    waves = [
        np.sin(rows / 7 + colours + time * columns / 900)
        * np.cos(columns / 5 + rows * columns / 800 - time / 9)
        for time in range(65)
    ]
    return Frames(np.uint8(127 + 127 * np.stack(waves)), fps=25)
