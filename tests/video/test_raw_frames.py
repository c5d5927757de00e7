from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from mpu_action.labels.synthetic import write_video
from mpu_action.video.clips import Frames
from mpu_action.video.errors import VideoError
from mpu_action.video.reader import VideoReader
from mpu_action.video.sources import content_digest, each_video, is_frame_folder
from mpu_action.video.stream import open_stream

FRAMES = np.random.default_rng(0).integers(0, 256, (12, 24, 40, 3), dtype=np.uint8)


def write_frames(folder, name="img_{:05}.png", numbers=range(1, 13), frames=FRAMES):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers, frames, strict=False):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("img_{:05}.png", range(1, 13)),
        ("{}.PNG", range(12)),  # 10 comes after 9
        ("cam2_frame{}_rgb.bmp", range(100, 160, 5)),
        ("{:06}.tif", [*range(5), *range(6, 13)]),  # a dropped frame
    ],
)
def test_a_folder_reads_and_streams_as_its_frames(tmp_path, name, numbers):
    write_frames(tmp_path, name, numbers)
    for flow in ("flow_x_{:05}.jpg", "flow_y_{:05}.jpg"):
        write_frames(tmp_path, flow)
    (tmp_path / "n_frames").write_text("12")
    with VideoReader(tmp_path) as reader:
        assert (reader.frame_count, reader.fps) == (12, 25)
        assert np.array_equal(reader.read([11, 2, 10]), FRAMES[[11, 2, 10]])
        assert np.array_equal(reader.read([3], 16), Frames(FRAMES, 25).read([3], 16))
    with closing(open_stream(tmp_path)) as stream:
        frames = list(stream.frames(24))
    assert np.array_equal([each.picture for each in frames], FRAMES)
    assert frames[-1].end_s == stream.stated_s == 12 / 25


def test_grey_and_16_bit_pictures_keep_their_levels(tmp_path):
    grey = FRAMES[..., 0]
    for name, frames in (("8", grey), ("16", grey.astype(np.uint16) * 257)):
        with VideoReader(write_frames(tmp_path / name, frames=frames)) as reader:
            assert np.array_equal(reader.read([1])[0, ..., 2], grey[1])


def test_a_search_finds_frame_folders_but_no_photos_or_thumbnails(tmp_path):
    clip = write_frames(tmp_path / "jump" / "v_01", "img_{:05}.jpg")
    write_frames(tmp_path / "photos", "IMG_{}.jpg", [3, 4, 20, 71])
    write_frames(tmp_path / "two photos", "IMG_{}.jpg", [12, 4711])
    write_frames(tmp_path / "run", "take{}.jpg", [1, 2])
    write_video(tmp_path / "run" / "take1.avi", FRAMES)
    assert list(each_video(tmp_path, 25)) == [clip, tmp_path / "run" / "take1.avi"]
    assert list(each_video(clip, 25)) == [clip]
    assert [each for each in tmp_path.rglob("*") if is_frame_folder(each)] == [clip]


def test_the_digest_follows_the_pictures_and_not_their_names(tmp_path):
    first, renamed = write_frames(tmp_path / "a"), write_frames(tmp_path / "b", "{}.png")
    backwards = write_frames(tmp_path / "c", frames=FRAMES[::-1])
    assert content_digest(first) == content_digest(renamed) != content_digest(backwards)


def test_a_damaged_frame_and_two_series_are_named(tmp_path):
    damaged = write_frames(tmp_path) / "img_00004.png"
    damaged.write_bytes(damaged.read_bytes()[:500])
    with VideoReader(tmp_path) as reader, pytest.raises(VideoError, match=r"img_00004\.png cannot be read"):
        reader.read([3])
    with pytest.raises(VideoError, match="one series of pictures"):
        VideoReader(write_frames(tmp_path, "depth_{}.png"))
