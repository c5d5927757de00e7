"""The export's own sampling, scaling and cropping against MMAction2's."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from mpu_action.backbones.checkpoint.network import StandaloneModel
from mpu_action.backbones.checkpoint.sampling import frame_numbers
from mpu_action.backbones.checkpoint.views import ViewReader
from mpu_action.errors import InputError
from mpu_action.video.clips import Frames
from mpu_action.video.errors import UnfitClipError

SAMPLERS = [
    dict(type="SampleFrames", clip_len=32, frame_interval=2),
    dict(type="SampleFrames", clip_len=4, frame_interval=3, num_clips=10),
    dict(type="SampleFrames", clip_len=4, frame_interval=5, num_clips=3, out_of_bound_opt="repeat_last"),
    dict(type="SampleFrames", clip_len=4, num_clips=2, twice_sample=True),
    dict(type="SampleFrames", clip_len=1, num_clips=8, twice_sample=True),
    dict(type="SampleFrames", clip_len=1, num_clips=7),
    dict(type="SampleFrames", clip_len=13, frame_interval=6, num_clips=10, target_fps=30),
    dict(type="SampleFrames", clip_len=4, frame_interval=2, target_fps=10),
    dict(type="UniformSample", clip_len=8),
    dict(type="UniformSample", clip_len=5, num_clips=3),
    dict(type="DenseSampleFrames", clip_len=1, num_clips=8),
    dict(type="DenseSampleFrames", clip_len=8, frame_interval=2, sample_range=20, num_sample_positions=3),
]
SAMPLE = dict(type="DenseSampleFrames", clip_len=1, num_clips=2, sample_range=4, test_mode=True)
SHORT_SIDE_32 = dict(type="Resize", scale=[-1, 32])


def pipeline(*steps, sampler=SAMPLE, **decoding):
    end = [dict(type="FormatShape", input_format="NCHW"), dict(type="PackActionInputs")]
    return [dict(type="OpenVideo"), sampler, dict(type="DecodeFrames", **decoding), *steps, *end]


def noise(*shape):
    return Frames(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), 25)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_same_frames_are_taken_at_every_length(sampler):
    from mmaction.datasets import transforms

    settings = {key: value for key, value in sampler.items() if key != "type"}
    stock = getattr(transforms, sampler["type"])(**settings, test_mode=True)
    for count in (*range(1, 140), 1001, 108_000):
        expected = stock({"total_frames": count, "start_index": 0, "avg_fps": 25})["frame_inds"]
        assert frame_numbers(sampler, count, 25).tolist() == expected.tolist(), count


@pytest.mark.parametrize("shape", [(9, 45, 70), (30, 71, 40), (2, 50, 50)])
@pytest.mark.parametrize(
    "steps",
    [
        pipeline(SHORT_SIDE_32, dict(type="ThreeCrop", crop_size=32)),
        pipeline(SHORT_SIDE_32, dict(type="CenterCrop", crop_size=[27, 20])),
        pipeline(dict(type="TenCrop", crop_size=24), short_side=30),
        pipeline(dict(type="Resize", scale=[30, 20], keep_ratio=False)),
        pipeline(dict(type="Resize", scale=[40, 30]), dict(type="Resize", scale=0.6)),
    ],
)
def test_the_views_have_the_same_pixels(steps, shape):
    clip = noise(*shape)
    stock = StandaloneModel({"type": "ActionDataPreprocessor"}, steps)._batch(clip)["inputs"][0]
    expected = Counter(view.permute(0, 2, 3, 1).numpy().tobytes() for view in stock.split(2))
    views = ViewReader(steps, view_frames=2).read(clip)
    assert {view.pixels().tobytes(): view.repeats for view in views} == expected
    assert len(views) == len(expected)


@pytest.mark.parametrize(
    ("crop", "shape"), [("CenterCrop", (31, 90)), ("TenCrop", (40, 8)), ("ThreeCrop", (33, 40))]
)
def test_frames_that_the_crop_does_not_fit_are_refused_on_both_paths(crop, shape):
    steps = pipeline(dict(type=crop, crop_size=32))
    for read in (
        StandaloneModel({"type": "ActionDataPreprocessor"}, steps)._batch,
        ViewReader(steps, 2).read,
    ):
        with pytest.raises(
            UnfitClipError, match=f"{crop} of 32×32 does not fit frames of {shape[1]}×{shape[0]}"
        ):
            read(noise(4, *shape))


def test_of_a_thin_strip_only_the_crops_are_kept():
    reader = ViewReader(pipeline(SHORT_SIDE_32, dict(type="CenterCrop", crop_size=32)), view_frames=2)
    clip, scaled_frame = noise(40, 2, 1000), 32 * 16_000 * 3
    reader.read(noise(1, 2, 2))  # which imports OpenCV
    tracemalloc.start()
    reader.read(clip)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * scaled_frame


def test_each_frame_is_decoded_once_and_the_middle_view_comes_first():
    clip, asked = noise(40, 32, 48), []
    read = clip.read
    clip.read = lambda numbers, short_side: asked.extend(numbers) or read(numbers, short_side)
    first, *_ = ViewReader(pipeline(dict(type="ThreeCrop", crop_size=32)), view_frames=2).read(clip)
    assert asked == sorted(set(frame_numbers(SAMPLE, 40)))
    assert (first.pixels() == clip.frames[[20, 22], :, 8:40]).all()


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (pipeline(dict(type="Flip", flip_ratio=1)), "has Flip"),
        (pipeline(dict(type="CenterCrop", crop_size=8), SHORT_SIDE_32), "has CenterCrop"),
        (pipeline(sampler=dict(type="UntrimmedSampleFrames")), "has UntrimmedSampleFrames"),
        (pipeline(sampler=dict(type="SampleFrames", clip_len=2)), "test_mode=True"),
        (pipeline(sampler={**SAMPLE, "temporal_jitter": True}), "temporal_jitter=False"),
        (pipeline({**SHORT_SIDE_32, "interpolation": "area"}), "interpolation=bilinear"),
    ],
)
def test_what_cannot_be_followed_is_refused(steps, cause):
    with pytest.raises(InputError, match=cause):
        ViewReader(steps, view_frames=2)
