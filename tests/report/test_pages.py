import html
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from synthetic_scores import synthetic_scores

from mpu_action.evaluation.bootstrap import Column
from mpu_action.evaluation.comparison import compare
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import save_scores
from mpu_action.files import replacing
from mpu_action.report.links import short_names, video_link
from mpu_action.report.results import save_comparison, write_evaluation
from mpu_action.report.standings import verdicts


def words_of(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    without_code = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", without_code)).split())


def plots_in(folder):
    names = [{path.stem for path in (folder / "figures").glob(f"*.{kind}")} for kind in ("png", "pdf")]
    assert names[0] == names[1]
    return names[0]


def test_a_run_has_every_plot_as_png_and_pdf(awkward_report):
    _, folder = awkward_report
    assert plots_in(folder) == {
        *("distributions", "roc", "oscr", "openness", "reliability", "confusion", "consistency", "margins")
    }


def test_previews_are_shown_only_where_the_videos_still_are(awkward_report):
    page = (awkward_report[1] / "report.html").read_text(encoding="utf-8")
    assert "Open &lt;i&gt;" in page
    assert "Open known/" not in page
    assert "known/" in page
    assert "no longer where it was tested" in page


def test_captions_tell_clips_of_one_name_apart():
    assert short_names(["/a/cam1/clip.mp4", "/a/cam2/clip.mp4", "other.mp4"]) == {
        "/a/cam1/clip.mp4": "cam1/clip.mp4",
        "/a/cam2/clip.mp4": "cam2/clip.mp4",
        "other.mp4": "other.mp4",
    }
    deeper = ["/a/may/cam1/clip.mp4", "/a/june/cam1/clip.mp4", "cam1/clip.mp4", "./cam1/clip.mp4"]
    assert list(short_names(deeper).values()) == ["may/cam1/clip.mp4", "june/cam1/clip.mp4", *2 * deeper[2:3]]


def test_a_link_leads_from_where_the_page_will_be(tmp_path):
    with replacing(tmp_path / "model", ["report"]) as new:
        assert video_link(tmp_path / "my clips/a#1.mp4", new / "report") == "../../my%20clips/a%231.mp4"


def test_dears_published_file_is_reported_without_torch(shared_data, tmp_path):
    file = shared_data / "scores" / "TSM_DNN_BALD_HMDB_result.npz"
    program = (
        "import sys; from mpu_action.cli.main import main; main(sys.argv[1:]); "
        "assert not {'torch', 'mmengine', 'av', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, "evaluate", file, "--out", tmp_path], check=True)
    words = words_of(tmp_path)
    assert "81.9% AUROC" in words
    assert "This run has no threshold" in words
    assert "Rejected as unknown: 188." in words  # the conformal rule keeps 3,595 of 3,783
    assert "CricketShot taken for CricketBowling" in words
    assert plots_in(tmp_path) == {"distributions", "roc", "oscr", "reliability", "confusion"}


def test_the_report_stays_under_5_mb_at_30_000_videos(tmp_path):
    scores = synthetic_scores(classes=101, size=15_000, width=16, noise=1.5)
    _, _, known, unknown = (replace(part, outputs={"logits": part.outputs["logits"]}) for part in scores.sets)
    names = tuple(f"unknown action number {label}" for label in range(305))
    unknown = replace(unknown, labels=np.arange(15_000) % 305, class_names=names)
    write_evaluation(evaluate(replace(scores, sets=(known, unknown))), tmp_path)
    previews = 18 * 180_000  # of detailed footage, as JPEG in base64
    assert (tmp_path / "report.html").stat().st_size + previews < 5_000_000
    assert words_of(tmp_path).count("of 15,000") == 2


def test_a_run_with_no_unknown_set_and_no_probabilities_has_a_report(tmp_path):
    scores = synthetic_scores(size=16, evidence=None, scorer="kernel", methods={"DUQ": "kernel"})
    known = replace(scores.known, outputs={"kernel": np.eye(4)[scores.known.labels]})
    write_evaluation(evaluate(replace(scores, sets=(known,))), tmp_path)
    words = words_of(tmp_path)
    assert "100.0% of known clips are kept and classified correctly" in words
    assert "There is no unknown set" in words
    assert "are caught" not in words
    assert plots_in(tmp_path) == {"distributions", "confusion"}


def test_an_image_run_reports_each_unknown_set_and_the_corruptions(tmp_path):
    scores = synthetic_scores(
        size=32,
        unknown=("SVHN", "GTSRB"),
        shifts=("noise-1", "noise-2"),
        protocol="image",
        evidence=None,
        scorer="bald",
        methods={"MC Dropout": "bald"},
    )
    evaluation = evaluate(scores)
    write_evaluation(evaluation, tmp_path)
    words = words_of(tmp_path)
    for name, result in evaluation.main.unknown.items():
        assert f"{result.figures['unknown_rejected']:.1f}% of unknown images from {name} are caught" in words
    assert "clips" not in words
    assert plots_in(tmp_path) == {
        "distributions",
        "roc",
        "oscr",
        "reliability",
        "confusion",
        "margins",
        "corruptions",
    }


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """Two seeds each of a good and a hopeless method, and a run on other classes with no unknown set."""
    folder = tmp_path_factory.mktemp("runs")
    runs = [
        synthetic_scores(
            seed, size=200, noise=noise, methods={label: "mpu"}, run={"config": label, "seed": seed}
        )
        for label, noise in (("<good>", 0.3), ("hopeless", 30))
        for seed in (0, 1)
    ]
    runs.append(synthetic_scores(classes=3, size=24, unknown=(), methods={"alone": "mpu"}))
    for number, scores in enumerate(runs):
        save_scores(folder / f"{number}.npz", scores)
    return compare(sorted(folder.glob("*.npz")), resamples=100)


def test_a_comparison_has_a_part_for_each_benchmark(comparison, tmp_path):
    save_comparison(comparison, tmp_path)
    words = words_of(tmp_path)
    for row in comparison[0].rows:
        right = row.estimates[Column("known_kept_and_right")].mean
        caught = row.estimates[Column("unknown_rejected", "unknown")].mean
        assert f"{row.label} {right:.1f}% {caught:.1f}%" in words
    assert "The worst mistakes: <good>" in words
    assert "The worst mistakes: alone" in words
    assert {"1-standings", "1-roc", "1-openness", "2-standings", "2-confusion"} <= plots_in(tmp_path)


def test_only_real_differences_are_called_clear(comparison):
    benchmark = comparison[0]

    def on_auroc(p):
        differences = tuple(replace(each, p_holm=p) for each in benchmark.differences)
        return verdicts(replace(benchmark, differences=differences))[0]

    opening = (
        f"AUROC: <good> is highest, with {benchmark.rows[0].estimates[Column('auroc', 'unknown')].mean:.2f}%."
    )
    assert on_auroc(0.01) == f"{opening} Clearly worse than <good>: hopeless."
    assert on_auroc(0.2) == f"{opening} Every tested difference from <good> may be chance."
