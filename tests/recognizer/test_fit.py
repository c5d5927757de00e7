import json
import shutil

import numpy as np
import pytest

from mpu_action import Recognizer
from mpu_action.backbones.motion.backbone import MotionBackbone
from mpu_action.errors import InputError
from mpu_action.progress import Notes
from mpu_action.video.reader import VideoReader
from mpu_action.video.workers import Workers


@pytest.fixture
def forwards(monkeypatch):
    """Has one entry for each clip that the backbone has seen."""
    seen, features = [], MotionBackbone.embed
    monkeypatch.setattr(MotionBackbone, "embed", lambda self, clip: seen.append(1) or features(self, clip))
    return seen


def frames_of(path):
    with VideoReader(path) as reader:
        return reader.read(range(reader.frame_count))


def test_it_names_directions_of_motion_and_their_reverses(fitted, new_clips):
    labels = [clip.parent.name for clip in new_clips]
    assert [each.closest for each in fitted.predict(new_clips)] == labels
    opposite = {"left": "right", "right": "left", "up": "down", "down": "up"}
    backwards = fitted.predict(frames_of(clip)[::-1] for clip in new_clips)
    assert [each.closest for each in backwards] == [opposite[label] for label in labels]


def test_a_messy_folder_gives_the_same_model_and_names_each_fault(
    fitted, own_clips, prepared, command, tmp_path
):
    for junk in (".DS_Store", "left/._train_000.avi", "left/notes.txt", "README.txt", "up/Thumbs.db"):
        (own_clips / junk).write_text("junk")
    (own_clips / "up/día 1/深").mkdir(parents=True)
    (own_clips / "up/train_000.avi").rename(own_clips / "up/día 1/深/Café.AVI")
    (own_clips / "up/día 1/circle").symlink_to(own_clips)
    (own_clips / "down/broken.mp4").write_text("no video")
    shutil.copy(own_clips / "down/train_001.avi", own_clips / "down/train_001 copy.avi")
    for label in ("left", "right"):
        shutil.copy(prepared / "videos/left/known_000.avi", own_clips / label / "twice.avi")
    (own_clips / "empty").mkdir()
    (own_clips / "tiny").mkdir()
    shutil.copy(prepared / "videos/still/unknown_000.avi", own_clips / "tiny")

    unknown = prepared / "videos/shaking"
    status, out, err = command("fit", own_clips, "--out", tmp_path / "model", "--unknown", unknown)
    assert status == 0
    for fault in (
        "broken.mp4",
        "empty holds no videos",
        "not know 'tiny'",
        "several labels",
        "copies of other",
        "not a video's: 1 .txt",
    ):
        assert fault in err
    assert not any(junk in err for junk in ("DS_Store", "._train", "notes.txt", "Thumbs"))
    assert "Unknown clips rejected" in out and "Left-out actions rejected" in out
    assert "broken.mp4" in (tmp_path / "model/report/report.html").read_text()
    model = Recognizer.load(tmp_path / "model")
    assert model.class_names == ("down", "left", "right", "up")
    assert model.threshold == fitted.threshold
    metrics = json.loads((tmp_path / "model/report/metrics.json").read_text())
    assert metrics["accuracy"] == pytest.approx(100 * model.estimate["accuracy"])


def test_only_new_content_goes_through_the_backbone(fitted, own_clips, prepared, forwards):
    shutil.copytree(prepared / "videos/morphing", own_clips / "morphing")
    shutil.copy(prepared / "videos/still/unknown_001.avi", own_clips / "morphing/other.avi")
    (own_clips / "left").rename(own_clips / "west")
    assert "morphing" in Recognizer.fit(own_clips, quiet=True).class_names
    assert len(forwards) == 3


def test_an_interrupted_fit_goes_on_and_another_preset_starts_anew(
    sorted_clips, forwards, monkeypatch, tmp_path
):
    clips = [*sorted(sorted_clips.glob("up/*"))[:3], *sorted(sorted_clips.glob("down/*"))[:3]]
    counted = MotionBackbone.embed

    def fit(**options):
        return Recognizer.fit(
            clips, [clip.parent.name for clip in clips], cache=tmp_path, quiet=True, **options
        )

    def interrupted(self, clip):
        if len(forwards) == 4:
            raise KeyboardInterrupt
        return counted(self, clip)

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MotionBackbone, "embed", interrupted)
        fit()
    next(tmp_path.rglob("*.npz")).write_bytes(b"PK damaged")
    assert any("Too few clips to promise" in each for each in fit().estimate["warnings"])
    assert len(forwards) == 4 + 2 + 1
    fit(preset="fast")
    assert len(forwards) == 7 + 6


def test_plain_mpu_and_a_lower_share_can_be_chosen(fitted, sorted_clips, new_clips):
    plain = Recognizer.fit(sorted_clips, scorer="mpu", quiet=True)
    assert all(each.uncertainty < 0 for each in plain.predict(new_clips))  # −log(1 + MPU)
    assert Recognizer.fit(sorted_clips, keep=0.5, quiet=True).threshold < fitted.threshold


def test_clips_of_one_recording_count_as_one(sorted_clips, tmp_path):
    clips = sorted(sorted_clips.glob("*/*"))
    labels = [clip.parent.name.replace("up", "Unknown") for clip in clips]
    Recognizer.fit(clips, labels, groups=["one"] * 24, keep=np.float32(0.75), quiet=True).save(tmp_path)
    estimate = Recognizer.load(tmp_path).estimate
    assert estimate["recordings"] == 1
    for warning in ("come from one recording", "and there are 1.", "'Unknown' will be learnt as an action"):
        assert any(warning in each for each in estimate["warnings"])


def test_arrays_fit_as_their_files_do(fitted, sorted_clips):
    clips = sorted(sorted_clips.glob("*/*"))
    from_arrays = Recognizer.fit(map(frames_of, clips), [clip.parent.name for clip in clips], quiet=True)
    logits = [each._model.head.layer.weight for each in (fitted, from_arrays)]
    np.testing.assert_allclose(*logits, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": 95}, "between 0 and 1"),
        ({"scorer": "bald"}, "cannot serve the scorer 'bald'; choose from mpu, voe"),
        ({"scorer": "openmax"}, "OpenMax has none"),
        ({"preset": "slow"}, "no preset 'slow'"),
        ({"backbone": "resnet_18"}, "Did you mean"),
        ({"backbone": "gone.pth"}, "no such checkpoint"),
        ({"group_pattern": "("}, "not a regular expression"),
        ({"group_pattern": "take"}, "matches no file name"),
        ({"unknown": "nowhere"}, "no such file or folder"),
    ],
)
def test_bad_options_are_refused_before_any_work(sorted_clips, forwards, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        Recognizer.fit(sorted_clips, cache=tmp_path, **options)
    assert not forwards


def test_folders_that_cannot_be_learnt_are_refused(own_clips, command, tmp_path):
    def refusal(videos, out=tmp_path / "model"):
        status, _, err = command("fit", videos, "--out", out)
        assert status == 1
        return err

    assert "no videos in sub-folders" in refusal(own_clips / "up")
    assert "no such folder" in refusal(own_clips / "gone")
    assert "this is a file" in refusal(own_clips, out=own_clips / "up/train_000.avi")
    for label in ("down", "left", "right"):
        shutil.rmtree(own_clips / label)
    assert "needs two actions" in refusal(own_clips)
    assert not (tmp_path / "model").exists()


def test_look_alikes_that_had_to_be_parted_are_warned_of(sorted_clips):
    clips = [frames_of(clip) for label in ("up", "down") for clip in sorted(sorted_clips.glob(f"{label}/*"))]
    clips[:6] = [np.roll(clips[0], shift, axis=2) for shift in range(6)]  # as from one fixed camera

    def warnings(groups):
        fitted = Recognizer.fit(clips, ["up"] * 6 + ["down"] * 6, groups=groups, quiet=True)
        return [each for each in fitted.estimate["warnings"] if "one fixed camera" in each]

    (warning,) = warnings(None)
    assert "'up'" in warning
    assert not warnings(range(12))


def test_a_split_is_trained_on_its_training_rows_and_reported_on_its_test_rows(
    fitted, prepared, sorted_clips, new_clips, command, tmp_path
):
    rows = [(clip, clip.parent.name, "train") for clip in sorted_clips.glob("*/*")]
    rows += [(rows[0][0], rows[0][1], "test"), (prepared / "videos/up/calibration_000.avi", "up", "val")]
    rows += [(prepared / "videos/still/unknown_000.avi", "still", "test")]
    tested = [clip for clip in new_clips if clip.parent.name != "left"]
    rows += [(clip, "up" if clip == tested[0] else clip.parent.name, "test") for clip in tested]
    (tmp_path / "clips.csv").write_text("path,label,split\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    status, out, err = command("fit", tmp_path / "clips.csv", "--out", tmp_path / "model")
    assert status == 0 and "On the 6 test clips, after training on 24" in out
    assert all(
        each in err for each in ("training clips too", "validation clips are not used", "'still' count as")
    )
    model = Recognizer.load(tmp_path / "model")
    assert (model.class_names, model.threshold) == (fitted.class_names, fitted.threshold)
    kept = np.mean([each.label is not None for each in fitted.predict(tested)])
    assert model.estimate["test"]["known_kept"] == pytest.approx(kept)
    assert model.estimate["accuracy"] == pytest.approx(5 / 6)  # one test clip has a wrong label
    assert model.estimate["unknown"]["unknown clips"]["clips"] == 1
    metrics = json.loads((tmp_path / "model/report/metrics.json").read_text())
    assert metrics["accuracy"] == pytest.approx(100 * 5 / 6)


def test_many_faults_of_one_kind_are_said_once(own_clips, command, tmp_path):
    for number in range(20):
        (own_clips / f"lost {number}").mkdir()
        (own_clips / f"lost {number}/clip.mp4").touch()
    warnings = Recognizer.fit(own_clips, quiet=True).estimate["warnings"]
    assert ["empty" in each for each in warnings if "lost" in each] == [True, False]
    assert "and 17 more" in warnings[1]
    for clip in own_clips.glob("*/*.avi"):
        clip.unlink()
    for label in ("up", "down"):
        for number in range(3):
            (own_clips / label / f"{number}.mp4").touch()
    status, _, err = command("fit", own_clips, "--out", tmp_path / "model")
    assert status == 1 and "none of the 26 videos can be read" in err and err.count("\n") == 2


def test_other_files_among_the_unknown_clips_are_counted(sorted_clips, new_clips, tmp_path):
    shutil.copy(new_clips[0], tmp_path)
    (tmp_path / "take.braw").touch()
    warnings = Recognizer.fit(sorted_clips, unknown=tmp_path, quiet=True).estimate["warnings"]
    assert any(str(tmp_path) in each and "1 .braw" in each for each in warnings)


def test_calibration_and_previews_say_each_kind_of_fault_once(tmp_path):
    notes = Notes(quiet=True)
    with Workers(1) as workers:
        assert not workers.readable(len, [tmp_path / f"{number}.mp4" for number in range(9)], "check", notes)
    (said,) = notes.texts
    assert "no such file" in said and "and 5 more" in said
