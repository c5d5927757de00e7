"""The whole loop on synthetic clips: a model of up and down meets left and right."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

import pytest
from browsing import chromium, opened_alone

from mpu_action import Recognizer
from mpu_action.backbones.checkpoint.backbone import CheckpointBackbone
from mpu_action.backbones.motion.backbone import MotionBackbone
from mpu_action.cli.main import main
from mpu_action.discover import review
from mpu_action.model.folder import read_model, write_model

AWKWARD = "<b>a & 'b' #1 100%.avi"
RECORD = '{"format": "mpu-action fit record", "version": %d, "videos": %s}'


@pytest.fixture(scope="module")
def project(sorted_clips, tmp_path_factory):
    """Holds `known`, its `model` and `cache`, and `new` clips."""
    folder = tmp_path_factory.mktemp("my project")
    for label, name in (("up", "<u>Up"), ("down", "down")):
        shutil.copytree(sorted_clips / label, folder / "known" / name)
    for label in ("left", "right"):
        shutil.copytree(sorted_clips / label, folder / "new" / label)
    (folder / "new/left/train_000.avi").rename(folder / "new/left" / AWKWARD)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = "--out model --cache cache --preset fast --keep 0.5 --scorer mpu --group-pattern .*"
        assert main(["fit", "known", *options.split()]) == 0
        assert main(["discover", "model", "new", "--out", "review", "--groups", "2"]) == 0
    return folder


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def name_groups(sheet):
    """After the folder of each group's most typical clip, and each stray after its own."""
    rows, names = rows_of(sheet), {}
    for row in (row for row in rows if row["link"]):
        name, group = Path(row["path"]).parent.name, row["discovered_group"]
        if not group or names.setdefault(group, name) != name:
            row["label"] = name
    for row in (row for row in rows if not row["link"]):
        row["label"] = names[row["discovered_group"]]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0].keys(), *(row.values() for row in rows)])


def next_fit(out):
    return shlex.split(out.rpartition("Next:")[2])[1:]


def with_threshold(project, folder, threshold):
    write_model(folder, replace(read_model(project / "model"), threshold=threshold))
    return folder


def test_the_printed_command_learns_the_named_groups_from_the_cache(
    project, new_clips, command, tmp_path, monkeypatch
):
    def contents():
        return {path: path.read_bytes() for path in project.glob("new/*/*")}

    before = contents()
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(MotionBackbone, "start", lambda self: pytest.fail("all features should be cached"))
        _, out, _ = command("discover", project / "model", project / "new", "--out", "review")
        assert "12 of 12 clips" in out
        name_groups(tmp_path / "review/names.csv")
        monkeypatch.chdir(project / "known")
        assert command(*next_fit(out))[0] == 0
    assert contents() == before

    old, new = read_model(project / "model"), read_model(project / "model_v2")
    assert (new.backbone.settings, new.keep, new.scorer.name) == (
        old.backbone.settings,
        0.5,
        "mpu",
    )
    answers = Recognizer.load(project / "model_v2").predict(new_clips)
    assert [each.closest for each in answers] == [
        clip.parent.name.replace("up", "<u>Up") for clip in new_clips
    ]

    filled = (tmp_path / "review/names.csv").read_bytes()
    status, _, err = command("discover", project / "model_v2", project / "new", "--out", tmp_path / "review")
    assert status == 1 and "Choose another --out" in err
    assert (tmp_path / "review/names.csv").read_bytes() == filled

    _, out, _ = command(
        "discover", project / "model_v2", new_clips[0].parents[1] / "still", "--out", tmp_path
    )
    sources = [project / "known", tmp_path / "review/names.csv", tmp_path / "names.csv"]
    assert next_fit(out)[1:6] == [*map(str, sources), "--out", str(project / "model_v3")]
    assert "--group-pattern=.*" in next_fit(out)


def test_it_lists_what_predict_rejects(project, command, tmp_path):
    assert (
        command("discover", project / "model", project / "new", project / "known", "--out", tmp_path)[0] == 0
    )
    answers = Recognizer.load(project / "model").predict([project / "new", project / "known"])
    rejected = {Path(each.path): each.closest for each in answers if each.label is None}
    assert 12 <= len(rejected) < len(answers)
    rows = [row for row in rows_of(tmp_path / "names.csv") if row["link"]]
    assert {(tmp_path / row["path"]).resolve(): row["closest"] for row in rows} == rejected


def test_with_cached_features_torch_is_not_imported(project, tmp_path):
    program = "import sys; from mpu_action.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = ["discover", project / "model", project / "new", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)


def test_copies_and_broken_files_are_named_and_change_no_group(project, command, tmp_path):
    videos = shutil.copytree(project / "new", tmp_path / "new")
    shutil.copy(videos / "left/train_001.avi", videos / "right/copy.avi")
    (videos / "broken.mp4").write_text("no video")
    for _ in range(2):
        status, _, err = command(
            "discover", project / "model", videos, "--out", tmp_path / "review", "--groups", 2
        )
    assert status == 0 and (tmp_path / "review/previous-1/names.csv").exists()
    for text in (err, (tmp_path / "review/report.html").read_text()):
        assert "broken.mp4" in text and "copy.avi" in text
    ours, clean = (
        [(row["discovered_group"], row["path"]) for row in rows_of(each / "review/names.csv")]
        for each in (tmp_path, project)
    )
    assert ours == clean


def test_one_rejected_clip_can_be_named_and_none_leaves_no_sheet(project, command, tmp_path):
    def discover(threshold):
        model = with_threshold(project, tmp_path / str(threshold), threshold)
        options = ("--out", tmp_path / "review", "--cache", project / "cache")
        status, out, err = command("discover", model, project / "new/left/train_001.avi", *options)
        assert status == 0
        return out, err

    out, err = discover(-1e9)
    assert [row["discovered_group"] for row in rows_of(tmp_path / "review/names.csv")] == [""]
    assert "in place of TRAINING_VIDEOS" in err and "--preset fast" in out
    out, _ = discover(1e9)
    assert "0 of 1 clips" in out and "Next:" not in out
    assert not (tmp_path / "review/names.csv").exists()
    assert "Nothing was rejected" in (tmp_path / "review/report.html").read_text()


@pytest.mark.parametrize(
    "record", ["{", "[]", RECORD % (1, "5"), RECORD % (1, '["x"], "cache": 5'), RECORD % (2, '["x"]')]
)
def test_a_damaged_record_of_the_fit_counts_as_none(project, command, tmp_path, record):
    model = with_threshold(project, tmp_path / "model", -1e9)
    (model / "report").mkdir()
    (model / "report/fit.json").write_text(record)
    options = ("--out", tmp_path, "--cache", project / "cache")
    _, out, _ = command("discover", model, project / "new/left/train_001.avi", *options)
    assert next_fit(out)[1] == "TRAINING_VIDEOS"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model gone --out r", "gone: no such file or folder"),
        ("model model --out r", "no readable video in model"),
        ("new new --out r", "not a model's folder"),
        ("model new --out model/model.json", "must be a folder"),
        ("model new --out r --groups 0", "between 1 and 50"),
    ],
)
def test_bad_arguments_are_refused(project, command, monkeypatch, arguments, cause):
    monkeypatch.chdir(project)
    status, _, err = command("discover", *arguments.split())
    assert status == 1 and cause in err
    assert not (project / "r").exists()


def test_models_of_a_checkpoint_name_it_for_the_next_fit(project, prepared, command, tmp_path, monkeypatch):
    run = (Path(__file__).parents[1] / "engine/tiny_tsm.py", "--work-dir", tmp_path, "--data", prepared)
    assert command("train", *run, "--cfg-options", "train_cfg.max_epochs=1")[0] == 0
    assert command("test", *run, "--save-model", tmp_path / "tested")[0] == 0
    checkpoint = tmp_path / "best.pth"
    assert command("fit", project / "known", "--backbone", checkpoint, "--out", tmp_path / "fitted")[0] == 0
    for model in (tmp_path / "tested", tmp_path / "fitted"):
        manifest = json.loads((model / "model.json").read_text())
        (model / "model.json").write_text(json.dumps({**manifest, "threshold": -1e9}))
        _, out, err = command("discover", model, project / "new", "--out", tmp_path / "review")
        assert "12 of 12 clips" in out and next_fit(out)[-2:] == ["--backbone", str(checkpoint)]
        assert ("comes from `test`" in err) == (model.name == "tested")
    checkpoint.unlink()
    monkeypatch.setattr(CheckpointBackbone, "start", lambda self: pytest.fail("`fit` cached these clips"))
    assert "is not there" in command("discover", model, project / "known", "--out", tmp_path / "review")[2]


def test_further_previews_go_to_the_least_typical_clips(project, command, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_HIGHLIGHTS_OF_A_GROUP", 3)
    monkeypatch.setattr(review, "_PREVIEWS", 5)
    assert command("discover", project / "model", project / "new", "--out", tmp_path, "--groups", 1)[0] == 0
    clips = [quote(row["path"]) for row in rows_of(tmp_path / "names.csv") if row["link"]]
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'<a href="(.*?)" title', page) == [*clips[:2], *clips[:-4:-1]]
    assert re.findall(r'<li><a href="(.*?)"', page) == clips[-4:1:-1]
    assert "figures" not in page.partition("<footer")[2].partition("</footer>")[0]


def test_the_page_in_a_browser(project):
    rows = rows_of(project / "review/names.csv")
    with chromium() as browser, opened_alone(browser, project / "review/report.html") as page:
        sections = page.locator("section.group").all()
        assert len(sections) == 2
        for number, section in enumerate(sections, 1):
            clips = [row for row in rows if row["link"] and row["discovered_group"] == str(number)]
            links = section.locator(".clips a").evaluate_all("all => all.map((link) => link.href)")
            assert [unquote(urlparse(link).path) for link in links] == [
                unquote(urlparse(row["link"]).path) for row in clips
            ]
            name, count = Counter(row["closest"] for row in clips).most_common(1)[0]
            assert section.locator(".closest").text_content().startswith(f"{name} ({count})")
        assert f"left/{AWKWARD}" in page.locator("figcaption").all_text_contents()
        assert page.locator("b, u").count() == 0
        assert shlex.split(page.locator("#command").text_content())[2] == str(project / "known")

        picture = page.locator(".clips img").first

        def shown_at(share):
            seek = "(image, share) => image.getAnimations().map((each) => { each.pause(); "
            seek += "each.currentTime = share * each.effect.getTiming().duration; }).length"
            picture.scroll_into_view_if_needed()
            assert picture.evaluate(seek, share) == 1
            return picture.screenshot()

        assert shown_at(0.01) == shown_at(0.07) != shown_at(0.5)  # it steps, and does not slide
        page.get_by_label("Play the previews").uncheck()
        picture.scroll_into_view_if_needed()
        assert picture.evaluate("(image) => image.getAnimations().length") == 0
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert picture.bounding_box()["width"] > 150


@pytest.mark.parametrize(("flags", "rate"), [((), 10), (("--fps", 30), 30)])
def test_videos_are_read_at_the_rate_of_the_next_fit_or_it_is_said(
    project, command, tmp_path, monkeypatch, flags, rate
):
    model, rates, real = shutil.copytree(project / "model", tmp_path / "model"), [], review.Workers
    record = model / "report/fit.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"fps": "10.0"}))
    monkeypatch.setattr(review, "Workers", lambda fps, notes: rates.append(fps) or real(1, fps, notes))
    _, out, err = command("discover", model, project / "new/left", "--out", tmp_path / "review", *flags)
    assert rates == [rate] and "--fps 10.0" in out and ("fitted with --fps 10," in err) == bool(flags)
