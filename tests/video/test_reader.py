import csv
import os
import pickle
import struct
import subprocess
import sys
import warnings
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from mpu_action.errors import InputError
from mpu_action.labels.synthetic import write_video
from mpu_action.video import pyav_frames
from mpu_action.video.errors import VideoError
from mpu_action.video.reader import VideoReader

X264 = {"preset": "veryfast", "g": "10", "sc_threshold": "0", "bf": "2", "b_strategy": "0"}
ENCODINGS = {
    "h264.mp4": ("libx264", X264),
    "h264.mkv": ("libx264", X264),
    "h264.avi": ("libx264", X264),
    "h264.ts": ("libx264", X264),
    "h264.flv": ("libx264", X264),
    "raw.h264": ("libx264", X264),
    "open_gop.mp4": ("libx264", {**X264, "x264-params": "open-gop=1"}),
    "intra_refresh.mp4": ("libx264", {**X264, "bf": "0", "intra-refresh": "1"}),
    "interlaced.mp4": ("libx264", {**X264, "x264-params": "interlaced=1"}),
    "hevc.mp4": ("libx265", {"preset": "ultrafast", "x265-params": "keyint=10:log-level=none:pools=none"}),
    "vp9.webm": ("libvpx-vp9", {"g": "10", "deadline": "realtime", "cpu-used": "8"}),
    "vp8.webm": ("libvpx", {"g": "10", "deadline": "realtime"}),
    "mpeg4.avi": ("mpeg4", {"g": "10", "sc_threshold": "1000000000"}),
    "mpeg4_reordered.avi": ("mpeg4", {"g": "10", "bf": "2"}),
    "mpeg2.mpg": ("mpeg2video", {"g": "10", "bf": "2"}),
    "wmv.wmv": ("wmv2", {"g": "10"}),
}


def noise(count, height=24, width=40):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), dtype=np.uint8)


def sliding(count):
    """Coloured frames that all differ, and that a lossy codec predicts from one another."""
    texture = noise(1, 6, 8 + count // 4)[0].repeat(8, axis=0).repeat(8, axis=1)
    return [texture[:, 2 * number : 2 * number + 64] for number in range(count)]


def encode(path, pictures, codec="libx264", options=X264, times_ms=None, container_options=None, **settings):
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=25, options=dict(options))
        stream.height, stream.width = pictures[0].shape[:2]
        stream.codec_context.thread_count = 1
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if times_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            if times_ms:
                frame.pts, frame.time_base = times_ms[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path, wanted=None):
    """The slow, obvious reader: decode from the start to the end, and never seek."""
    with av.open(str(path), metadata_errors="ignore") as container:
        return [
            np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            if wanted is None or number in wanted
            else None
            for number, frame in enumerate(container.decode(video=0))
        ]


def quiet_reader(path, decoder):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "decord is unreliable")
        return VideoReader(path, decoder)


def assert_shows(reader, expected, numbers):
    for number, picture in zip(numbers, reader.read(numbers), strict=True):
        assert picture.shape == expected[number].shape, reader.path
        difference = np.abs(picture.astype(np.int16) - expected[number]).mean()
        assert difference <= (2 if reader.decoder == "decord" else 0), (reader.path, number)


@pytest.fixture
def decoded(monkeypatch):
    """The timestamps of all the frames that readers decode."""
    timestamps = []
    decode = pyav_frames.decode_packets

    def watched(stream, packets):
        for frame in decode(stream, packets):
            timestamps.append(frame.pts)
            yield frame

    monkeypatch.setattr(pyav_frames, "decode_packets", watched)
    return timestamps


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4", ".MOV"])
def test_lossless_frames_come_back_in_the_order_asked(tmp_path, suffix):
    frames = noise(7, 21, 33)
    write_video(tmp_path / f"clip{suffix}", frames, fps=12)
    with VideoReader(tmp_path / f"clip{suffix}") as reader:
        assert (reader.frame_count, reader.fps, reader.decoder) == (7, 12, "pyav")
        for numbers in ([6, 0, 3, 3, 0], np.array([2, 1]), range(7), []):
            assert np.array_equal(reader.read(numbers), frames[list(numbers)])


@pytest.mark.parametrize("name", ENCODINGS)
def test_jumping_about_gives_the_frames_that_play(tmp_path, monkeypatch, name):
    monkeypatch.setattr(pyav_frames, "_KEPT_BYTES", 0)  # as for a long video
    path = encode(tmp_path / name, sliding(45), *ENCODINGS[name])
    expected = played(path)
    for decoder in ("pyav", "decord"):
        with quiet_reader(path, decoder) as reader:
            assert reader.frame_count == 45
            assert reader.fps == pytest.approx(25)
            for number in np.random.default_rng(0).permutation(45):
                assert_shows(reader, expected, [number])
            assert_shows(reader, expected, range(45))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "vp9.webm", "mpeg4.avi", "open_gop.mp4"])
def test_only_the_needed_frames_are_decoded(tmp_path, decoded, name):
    with VideoReader(encode(tmp_path / name, noise(200), *ENCODINGS[name])) as reader:
        reader.read([195, 103])
    assert len(decoded) <= 20


def test_a_clip_counted_by_decoding_is_decoded_once(tmp_path, decoded):
    with VideoReader(encode(tmp_path / "a.avi", sliding(30), *ENCODINGS["mpeg4_reordered.avi"])) as reader:
        reader.read([29, 4])
        reader.read([0, 15])
    assert len(decoded) == 30


@pytest.mark.parametrize("name", ["open_gop.mp4", "hevc.mp4", "h264.mkv", "h264.ts"])
@pytest.mark.parametrize("dropped", [3, 8, 9, 10])
def test_a_stream_that_starts_late_counts_only_what_plays(tmp_path, name, dropped):
    whole, cut = encode(tmp_path / name, sliding(45), *ENCODINGS[name]), tmp_path / f"cut_{name}"
    with av.open(str(whole)) as source, av.open(str(cut), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][dropped:]:
            packet.stream = stream
            target.mux(packet)
    expected = played(cut)
    for decoder in ("pyav", "decord"):
        with quiet_reader(cut, decoder) as reader:
            assert reader.frame_count == len(expected)
            assert_shows(reader, expected, [len(expected) - 1, 12])
            assert_shows(reader, expected, range(len(expected)))


def test_a_variable_rate_gives_true_times(tmp_path):
    times_ms = [0, 40, 80, 1000, 1040, 2500]
    with VideoReader(encode(tmp_path / "screen.mkv", sliding(6), times_ms=times_ms)) as reader:
        assert reader.times_s == pytest.approx(np.array(times_ms) / 1000)
        assert reader.fps == pytest.approx(2)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda frames: np.rot90(frames, -1, (1, 2))),  # a phone held upright
        ((0, -1, 1, 0), lambda frames: np.rot90(frames, 1, (1, 2))),
        ((-1, 0, 0, -1), lambda frames: np.rot90(frames, 2, (1, 2))),
        ((-1, 0, 0, 1), lambda frames: frames[:, :, ::-1]),  # a mirrored selfie
        ((1, 0, 0, -1), lambda frames: frames[:, ::-1]),
        ((0, 1, 1, 0), lambda frames: frames.swapaxes(1, 2)),
    ],
)
def test_frames_are_turned_and_mirrored_as_a_player_shows_them(tmp_path, matrix, shown):
    path, frames = tmp_path / "phone.mp4", noise(3)
    write_video(path, frames)
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    for decoder in ("pyav", "decord"):
        with quiet_reader(path, decoder) as reader:
            assert np.array_equal(reader.read(range(3)), shown(frames))
            assert reader.read([0], short_side=12).shape[1:3] == ((20, 12) if b else (12, 20))


@pytest.mark.parametrize(
    ("colorspace", "color_range", "yuv"),
    [(1, 1, (80, 109, 198)), (6, 1, (94, 102, 198)), (6, 2, (91, 99, 208))],
    ids=["BT.709", "BT.601", "BT.601 full range"],
)
def test_colours_follow_the_stream_s_matrix_and_range(tmp_path, colorspace, color_range, yuv):
    y, u, v = yuv
    red, blue = (0.2126, 0.0722) if colorspace == 1 else (0.299, 0.114)
    y, chroma = ((y - 16) * 255 / 219, 255 / 224) if color_range == 1 else (y, 1)
    r, b = y + 2 * (1 - red) * (v - 128) * chroma, y + 2 * (1 - blue) * (u - 128) * chroma
    expected = (r, (y - red * r - blue * b) / (1 - red - blue), b)
    with av.open(str(tmp_path / "flat.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, width=32, height=32, options={"qp": "0"})
        frame = av.VideoFrame(32, 32, "yuv420p")
        for target in (stream.codec_context, frame):
            target.colorspace, target.color_range = colorspace, color_range
        for plane, value in zip(frame.planes, yuv, strict=True):
            plane.update(bytes([value]) * plane.buffer_size)
        container.mux([*stream.encode(frame), *stream.encode()])
    with VideoReader(tmp_path / "flat.mp4") as reader:
        for short_side in (None, 16):
            assert reader.read([0], short_side)[0, 8, 8].tolist() == pytest.approx(expected, abs=4)


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize(("short_side", "size"), [(24, (32, 24)), (71, (95, 71))])
def test_short_side_scales_the_picture(tmp_path, decoder, short_side, size):
    with VideoReader(encode(tmp_path / "a.mp4", sliding(3)), decoder) as reader:
        assert reader.decoder == decoder
        expected = np.asarray(Image.fromarray(reader.read([2])[0]).resize(size, Image.Resampling.BILINEAR))
        assert np.abs(reader.read([2], short_side)[0].astype(int) - expected).mean() < 10


def test_a_change_of_size_mid_stream_keeps_one_shape(tmp_path):
    small = encode(tmp_path / "small.h264", sliding(5)).read_bytes()
    large = encode(tmp_path / "large.h264", [np.full((96, 128, 3), 200, np.uint8)] * 5).read_bytes()
    (tmp_path / "joined.h264").write_bytes(small + large)
    with VideoReader(tmp_path / "joined.h264") as reader:
        pictures = reader.read(range(10))
    assert pictures.shape == (10, 48, 64, 3)
    assert pictures[5:] == pytest.approx(200, abs=3)


@pytest.mark.parametrize("name", ["take:1.avi", "concat:a.avi", "50% (é) #1?.avi", "-.avi", "%03d.avi"])
def test_a_name_is_only_ever_a_local_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(name, noise(2))
    with VideoReader(name) as reader:
        assert np.array_equal(reader.read([0, 1]), noise(2))


def refusal(path):
    with pytest.raises(VideoError) as caught:
        VideoReader(path)
    assert str(caught.value) == f"{path}: {caught.value.cause}"
    return caught.value.cause


def test_what_is_no_video_is_named(tmp_path):
    write_video(tmp_path / "real.avi", noise(2))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("FFmpeg would play this as text art.\n" * 100)
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile real.avi\n")
    Image.fromarray(noise(1)[0]).save(tmp_path / "photo.jpg")
    os.mkfifo(tmp_path / "pipe.mp4")
    assert refusal(tmp_path / "absent.mp4") == "no such file"
    assert "folder" in refusal(tmp_path)
    assert "empty" in refusal(tmp_path / "empty.mp4")
    assert "pipe" in refusal(tmp_path / "pipe.mp4")
    for name in ("notes.txt", "playlist.mp4", "photo.jpg"):
        assert "not a video" in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ["song.m4a", "song.wav", "song.mkv"])
def test_audio_is_named(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("pcm_s16le" if name.endswith("wav") else "aac", rate=8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.int16), layout="mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    assert "audio only" in refusal(tmp_path / name)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.avi", "mpeg4", {}),
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("a.mp4", "libx264", {}),
        ("streamable.mp4", "libx264", {"container_options": {"movflags": "faststart"}}),
        ("fragments.mp4", "libx264", {"container_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.flv", "libx264", {}),
        ("a.ts", "libx264", {}),
        ("a.m2ts", "libx264", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.vob", "mpeg2video", {}),
        ("a.gif", "gif", {"pix_fmt": "rgb8"}),
    ],
)
def test_a_cut_off_file_is_named(tmp_path, name, codec, settings, share):
    path = encode(tmp_path / name, noise(12, 48, 64), codec, {}, **settings)
    with VideoReader(path) as reader:
        assert reader.frame_count == 12
    os.truncate(path, int(path.stat().st_size * share) | 1)  # odd, so never between two packets
    assert "cut off" in refusal(path)


def test_whole_files_with_odd_ends_are_read(tmp_path):
    live = encode(tmp_path / "live.webm", sliding(12), "libvpx", {}, container_options={"live": "1"})
    no_index = encode(tmp_path / "no_index.avi", sliding(12), *ENCODINGS["mpeg4.avi"])
    os.truncate(no_index, no_index.read_bytes().rindex(b"idx1"))
    trailer = encode(tmp_path / "trailer.mp4", sliding(12))
    trailer.write_bytes(trailer.read_bytes() + b"a phone maker's own trailer")
    for path in (live, no_index, trailer):
        with VideoReader(path) as reader:
            assert reader.frame_count == 12
            assert_shows(reader, played(path), [11, 3])


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_a_damaged_frame_is_never_replaced_by_another(tmp_path, decoder):
    path = encode(tmp_path / "a.mp4", sliding(150))
    expected = played(path)
    with av.open(str(path)) as container:
        packet = sorted((p for p in container.demux() if p.size), key=lambda p: p.pts)[124]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    with VideoReader(path, decoder) as reader:
        with pytest.raises(VideoError, match=r"a\.mp4: the file is damaged"):
            reader.read([124])
        assert reader.decoder == decoder
        assert_shows(reader, expected, [2, 110, 140])


def fail_decord_at(monkeypatch, calls):
    """As when its thread has met damage further on. Returns a list that grows with each call."""
    decord, made = pytest.importorskip("decord"), []
    real = decord.VideoReader.next

    def failing(self):
        made.append(None)
        if len(made) in calls:
            raise decord.DECORDError("Thread worker: Error sending packet.")
        return real(self)

    monkeypatch.setattr(decord.VideoReader, "next", failing)
    return made


@pytest.mark.parametrize("call", [1, 2, 8, 21, 22, 24], ids="call {}".format)
def test_an_early_error_of_decord_costs_no_good_frame(tmp_path, monkeypatch, call):
    """Call 1 opens the file, 21 gives frame 20, and 22 goes back to the start."""
    path, calls = encode(tmp_path / "a.mp4", sliding(21)), fail_decord_at(monkeypatch, [call])
    with VideoReader(path, "decord") as reader:
        assert reader.decoder == "decord"
        for numbers in ([20], [5], range(21)):
            assert_shows(reader, played(path), numbers)
    assert len(calls) >= call


def test_decord_is_not_restarted_for_each_frame_after_its_error(tmp_path, monkeypatch):
    path, calls = encode(tmp_path / "a.mp4", sliding(21)), fail_decord_at(monkeypatch, range(8, 999))
    with VideoReader(path, "decord") as reader:
        assert_shows(reader, played(path), range(21))
    assert len(calls) == 8


def test_decord_steps_aside_if_it_never_gives_a_first_frame(tmp_path, monkeypatch):
    fail_decord_at(monkeypatch, range(999))
    with pytest.warns(UserWarning, match="that it fails to open"):
        reader = VideoReader(encode(tmp_path / "a.mp4", sliding(3)), "decord")
    with reader:
        assert reader.decoder == "pyav"


@pytest.mark.parametrize(("width", "height"), [(8200, 16), (8000, 8000)])
def test_frames_beyond_8k_are_refused_from_the_header(tmp_path, decoded, width, height):
    path = tmp_path / "huge.avi"
    write_video(path, noise(1))
    data = bytearray(path.read_bytes())
    struct.pack_into("<2i", data, data.index(b"strf") + 12, width, height)
    path.write_bytes(data)
    assert f"{width}×{height} frames are larger than 8K" in refusal(path)
    assert not decoded


def test_misuse_is_refused(tmp_path):
    write_video(tmp_path / "a.avi", noise(3))
    with pytest.raises(InputError, match="auto, pyav, decord"):
        VideoReader(tmp_path / "a.avi", "opencv")
    with VideoReader(tmp_path / "a.avi") as reader:
        for number in (-1, 3):
            with pytest.raises(IndexError, match="frames 0 to 2"):
                reader.read([number])
        with pytest.raises(ValueError, match="short_side"):
            reader.read([0], short_side=0)
    with pytest.raises(ValueError, match="closed"):
        reader.read([0])


def test_the_error_crosses_process_boundaries(tmp_path):
    error = pickle.loads(pickle.dumps(VideoError(tmp_path, "why")))
    assert isinstance(error, InputError)
    assert (error.path, error.cause, str(error)) == (tmp_path, "why", f"{tmp_path}: why")


def test_reading_imports_neither_decord_nor_torch(tmp_path):
    write_video(tmp_path / "a.avi", noise(1))
    script = (
        "import sys; from mpu_action.video.reader import VideoReader; VideoReader(sys.argv[1]).read([0]);"
        "sys.exit(' '.join({'decord', 'torch', 'mmengine'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.avi"], check=True)


def test_decord_says_when_it_steps_aside(shared_data):
    with pytest.warns(UserWarning, match="decord is unreliable"):
        reader = VideoReader(shared_data / "formats" / "discard_first_keyframe.mp4", "decord")
    with reader:
        assert (reader.decoder, reader.frame_count) == ("pyav", 25)


def test_real_files_of_many_formats(shared_data):
    with (shared_data / "formats" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        path = shared_data / "formats" / row["file"]
        if not row["codec"]:
            assert "audio only" in refusal(path)
            continue
        count = int(row["decoded_frames"])
        shape = (int(row["stored_height"]), int(row["stored_width"]))
        numbers = [count - 1, 0, count // 2]
        expected = played(path, numbers)
        assert expected[0].shape[:2] == (shape[::-1] if int(row["rotation"]) % 180 else shape)
        for decoder in ("pyav", "decord"):
            with quiet_reader(path, decoder) as reader:
                assert reader.frame_count == count, path
                assert_shows(reader, expected, numbers)


def test_clips_of_the_mini_benchmark(shared_data):
    paths = sorted((shared_data / "video").glob("*/*/*.avi"))
    assert len(paths) == 711
    for path in paths[::3]:  # benchmarks/decoders.py checks them all
        with VideoReader(path) as reader:
            numbers = [reader.frame_count - 1, reader.frame_count // 2]
            expected = played(path, numbers)
            assert reader.frame_count == len(expected), path
            assert_shows(reader, expected, numbers)
