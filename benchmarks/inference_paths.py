"""One way from files to logits, in a process of its own. `inference.py` starts it and reads its JSON lines.

Each path answers the first video to warm up, and then all of them. It imports only what it needs.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

STOCK_HEADS = {"i3d": "I3DHead", "tsm": "TSMHead"}


def report(**values: Any) -> None:
    print(json.dumps({"at": time.time(), **values}), flush=True)


def after_each_call(owner: Any, name: str, listener: Callable[[Any, tuple], None]) -> None:
    original = getattr(owner, name)

    def watched(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        listener(result, arguments)
        return result

    setattr(owner, name, watched)


def report_split(steps: Sequence[Any], model: Any, video: str) -> None:
    """One more video through MMAction2's parts, one after the other."""
    import torch
    from mmengine.dataset import pseudo_collate

    seconds = dict.fromkeys(("decode", "preprocess", "network"), 0.0)
    data: Any = {"filename": video, "label": 0, "start_index": 0, "modality": "RGB"}

    def timed(part: str, function: Callable[[Any], Any], argument: Any) -> Any:
        start = time.perf_counter()
        with torch.no_grad():
            result = function(argument)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds[part] += time.perf_counter() - start
        return result

    for number, step in enumerate(steps):
        data = timed("decode" if number < 3 else "preprocess", step, data)
    data = timed("preprocess", model.data_preprocessor, pseudo_collate([data]))
    timed("network", lambda batch: model(**batch, mode="predict"), data)
    report(split=seconds)


def stock_config(model: Path) -> Any:
    """Our config with MMAction2's own decoder and head. The one import mends MMAction2's start."""
    from mpu_action import compat  # noqa: F401, I001
    from mmaction.models.heads import BaseHead
    from mmengine import Config

    backbone = json.loads((model / "model.json").read_text())["backbone"]
    settings = {"name": backbone["name"], **backbone["settings"]}
    text = json.dumps(settings).replace("OpenVideo", "DecordInit").replace("DecodeFrames", "DecordDecode")
    settings = json.loads(
        text, object_hook=lambda values: {key: as_tuple(each) for key, each in values.items()}
    )
    head = {
        key: each
        for key, each in settings["model"]["cls_head"].items()
        if key not in ("scorer", "evidence", "loss_cls")
    }
    settings["model"]["cls_head"] = {**head, "type": STOCK_HEADS[settings["name"]], "average_clips": "score"}
    after_each_call(
        BaseHead, "predict_by_feat", lambda samples, _: report(logits=samples[0].pred_score.tolist())
    )
    return Config(
        {"default_scope": "mmaction", "model": settings["model"], "test_pipeline": settings["pipeline"]}
    )


def as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) and not isinstance(value[0], dict) else value


def stock_inference(model: Path, videos: list[str]) -> None:
    config = stock_config(model)
    from mmaction.apis import inference_recognizer, init_recognizer
    from mmengine.dataset import Compose
    from mmengine.device import get_device

    network = init_recognizer(config, str(model.with_suffix(".pth")), device=get_device())
    for video in videos[:1] + videos:
        inference_recognizer(network, video)
    report_split(Compose(config.test_pipeline).transforms, network, videos[0])


def stock_test(model: Path, videos: list[str]) -> None:
    config = stock_config(model)
    from mmengine.runner import Runner

    with tempfile.TemporaryDirectory() as work:
        Path(work, "list.txt").write_text("".join(f"{video} 0\n" for video in videos[:1] + videos))
        dataset = {"type": "VideoDataset", "ann_file": f"{work}/list.txt", "test_mode": True}
        config.test_dataloader = {
            "batch_size": 1,
            "num_workers": 4,
            "sampler": {"type": "DefaultSampler", "shuffle": False},
            "dataset": {**dataset, "pipeline": config.test_pipeline},
        }
        config.update(work_dir=work, test_cfg={}, test_evaluator={"type": "AccMetric"}, log_level="ERROR")
        config.load_from = str(model.with_suffix(".pth"))
        Runner.from_cfg(config).test()


def our_test(model: Path, videos: list[str]) -> None:
    """Its dry run is the warm-up. The last two videos stand for the known and the unknown set."""
    from mpu_action.engine.config import load_config
    from mpu_action.engine.test import score_checkpoint
    from mpu_action.labels.lists import ListedClip
    from mpu_action.labels.prepared import ClipList, PreparedDataset, write_prepared
    from mpu_action.models.open_set_head import OpenSetHead

    after_each_call(
        OpenSetHead,
        "predict",
        lambda samples, _: report(logits=samples[0].open_set_outputs["logits"].tolist()),
    )
    names = json.loads((model / "model.json").read_text())["class_names"]
    with tempfile.TemporaryDirectory() as work:
        parts = {"train": videos[:-2], "known": videos[-2:-1], "unknown": videos[-1:]}
        lists = {
            role: ClipList(
                Path(), Path(videos[0]).parent, [ListedClip(Path(each).name, 0, 1) for each in part]
            )
            for role, part in parts.items()
        }
        write_prepared(Path(work), PreparedDataset(names, {"unknown": ["other"]}, lists))
        config = load_config(f"{model.name}_r50_uce", {"data.root": work, "work_dir": work})
        score_checkpoint(config, model.with_suffix(".pth"))


def our_predict(model: Path, videos: list[str], runtime: str) -> None:
    from mpu_action import Recognizer

    recognizer = Recognizer.load(model, runtime=runtime)
    backbone: Any = recognizer._model.backbone
    after_each_call(
        type(recognizer._model), "predict", lambda _, given: report(logits=given[1]["logits"].tolist())
    )
    recognizer.predict(videos[0])
    recognizer.predict(videos)
    if runtime == "torch":
        from mpu_action.datasets.decoding import OpenVideo

        report_split([OpenVideo(), *backbone._torch._pipeline.transforms], backbone._torch.module, videos[0])
    else:
        report_exported_split(backbone, videos[0])


def report_exported_split(backbone: Any, video: str) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from mpu_action.video.reader import VideoReader
    from mpu_action.video.workers import worker_count

    class TimedReader(VideoReader):
        seconds = 0.0

        def read(self, *arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            frames = super().read(*arguments, **options)
            self.seconds += time.perf_counter() - start
            return frames

    start = time.perf_counter()
    clip = TimedReader(video)
    with clip:
        clip.seconds = time.perf_counter() - start
        views = [{"frames": view.pixels()} for view in backbone._views(clip)]
    prepared = time.perf_counter()
    with ThreadPoolExecutor(worker_count()) as threads:
        list(threads.map(backbone._session, views))
    network = time.perf_counter() - prepared
    report(split={"decode": clip.seconds, "preprocess": prepared - start - clip.seconds, "network": network})


if __name__ == "__main__":
    path, folder, *files = sys.argv[1:]
    whole_paths = {"stock_inference": stock_inference, "stock_test": stock_test, "our_test": our_test}
    if path in whole_paths:
        whole_paths[path](Path(folder), files)
    else:
        our_predict(Path(folder), files, runtime=path)
