import csv
import io
from dataclasses import replace

import pytest
from latex import compile_latex
from synthetic_scores import UCE_ROWS, synthetic_scores

from mpu_action.cli.main import main
from mpu_action.evaluation.comparison import compare
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import save_scores
from mpu_action.report.results import write_comparison
from mpu_action.report.tables import Table, as_text
from mpu_action.report.tables_comparison import benchmark_tables, paper_table
from mpu_action.report.tables_formats import as_csv, as_latex, as_markdown
from mpu_action.report.tables_records import figure_records
from mpu_action.report.text import evaluation_text

AWKWARD = '=[a]_b|c & <i>50%</i> "$x"\n\\end'


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr("mpu_action.report.comparison_page.write_comparison_page", lambda *_: None)


def image_run(dataset, method, seed):
    methods = UCE_ROWS if method == "UCE" else {method: "voe"}
    run = {"config": f"{dataset}_{method}", "method": method, "dataset": dataset, "seed": seed}
    return synthetic_scores(seed, protocol="image", unknown=("svhn", "gtsrb"), methods=methods, run=run)


def saved(folder, runs):
    paths = [folder / f"{number}.npz" for number in range(len(runs))]
    for path, scores in zip(paths, runs, strict=True):
        save_scores(path, scores)
    return paths


def test_names_stay_text():
    table = Table("T", ("Method", "X"), ((AWKWARD, "1 ± 2"),), best=frozenset({(0, 1)}))
    assert len(as_text(table).splitlines()) == 4
    assert as_markdown(table).splitlines()[-1] == (
        r'| =\[a\]\_b\|c \& \<i\>50%\</i\> "\$x" \\end | **1 ± 2** |'
    )
    assert (
        r"={[}a]\_b\textbar{}c \& \textless{}i\textgreater{}50\%\textless{}/i\textgreater{} ``\$x'' "
        r"\textbackslash{}end & \textbf{1 $\pm$ 2} \\"
    ) in as_latex(table).splitlines()
    cells = next(csv.reader(io.StringIO(as_csv([[AWKWARD, "-x", "\t@x", -1.5, None, "a,b"]]))))
    assert cells == ["'" + AWKWARD.replace("\n", " "), "'-x", "' @x", "-1.5", "", "a,b"]


def test_the_cifar_layouts(tmp_path):
    runs = [image_run(data, *each) for data in ("cifar10", "cifar100") for each in (("EDL", 0), ("UCE", 1))]
    comparison = compare(saved(tmp_path, runs), resamples=0)
    cifar10, cifar100 = (benchmark_tables(benchmark) for benchmark in comparison)
    edl, uce = (evaluate(run).measures for run in runs[:2])

    def svhn(result):
        return result.unknown["svhn"].figures["ood_ap"]

    assert cifar10[0].header[:5] == ("Method", "→SVHN", "→GTSRB", "Accuracy", "Mis. AP")
    assert [row[0] for row in cifar10[0].rows] == ["EDL", *UCE_ROWS, "Δ (MPU vs VoE)"]
    assert cifar10[0].rows[0][1] == f"{svhn(edl['voe']):.2f}"
    assert cifar10[0].rows[-1][1] == f"{svhn(uce['mpu']) - svhn(uce['voe']):+.2f}"

    assert cifar100[0].header == ("Method", "MPU", "DE", "MI", "VoE")
    assert cifar100[0].rows == tuple(
        (name, *(f"{svhn(measures[each]):.2f}" for each in ("mpu", "de", "mi", "voe")))
        for name, measures in (("EDL", edl), ("UCE", uce))
    )
    assert cifar100[2].rows[0][1] == f"{edl['mpu'].figures['misclassification_ap']:.2f}"
    labels = {record[1] for record in figure_records(comparison)[1:]}
    assert labels == {"EDL", "EDL + MPU", "EDL + MI", "EDL + DE", *UCE_ROWS}


def test_the_files_of_a_comparison(tmp_path):
    runs = [synthetic_scores(seed, methods={"Ours": "mpu", "=Other": "softmax"}) for seed in (0, 1)]
    (tmp_path / "comparison.md").write_text("mine")
    text = write_comparison(saved(tmp_path, runs), tmp_path)
    tables = [f"comparison.{kind}" for kind in ("txt", "md", "tex", "csv")]
    assert all((tmp_path / name).exists() for name in (*tables, "differences.csv", "figures", "report.html"))
    assert (tmp_path / "previous-1" / "comparison.md").read_text() == "mine"

    first, second = (evaluate(run).main.figures_against()["open_maf1"] for run in runs)
    mean, std = (first + second) / 2, abs(first - second) / 2**0.5
    assert f"{mean:.2f} ± {std:.2f}" in text
    assert f"**{mean:.2f} ± {std:.2f}**" in (tmp_path / "comparison.md").read_text(encoding="utf-8")
    latex = (tmp_path / "comparison.tex").read_text(encoding="utf-8")
    assert all(line.isascii() for line in latex.splitlines() if not line.startswith("%"))
    ours, other = csv.DictReader((tmp_path / "comparison.csv").read_text(encoding="utf-8").splitlines())
    assert (ours["seeds"], other["method"]) == ("2", "'=Other")
    assert (float(ours["open_maf1"]), float(ours["open_maf1_seed_std"])) == pytest.approx(
        (mean, std), abs=1e-3
    )


def test_runs_with_other_known_classes_get_their_own_table(tmp_path):
    scores = synthetic_scores()
    closed_set = replace(scores, class_names=tuple("abcd"), sets=scores.sets[:3])
    comparison = compare(saved(tmp_path, [scores, closed_set]), resamples=0)
    first, second = (benchmark_tables(benchmark)[0] for benchmark in comparison)
    assert first.title != second.title and second.header == ("Method", "Accuracy", "Seeds")


def test_comparing_dears_files(shared_data, capsys):
    dropout, dear = sorted(map(str, (shared_data / "scores").iterdir()))
    assert main(["compare", dear, dropout, "--threshold", f"{dear}=0.004549", "--resamples", "100"]) == 0
    out = capsys.readouterr().out
    assert " ".join(out.splitlines()[3].split()[1:]) == "84.71 ± 0.20 78.65 83.90 given 78.54 94.48 1"
    assert out.splitlines()[4].split()[1:] == ["–", "–", "–", "–", "81.89", "95.06", "1"]
    assert "+3.35 (real" in out and f"{dropout} has no threshold" in out


def test_the_text_opens_with_counts_and_names_each_convention():
    evaluation = evaluate(synthetic_scores(shifts=("blur-1",)))
    figures, text = evaluation.main.figures_against(), evaluation_text(evaluation)
    kept, caught = (round(0.96 * figures[key]) for key in ("known_kept", "unknown_rejected"))
    assert text.startswith(f"UCE + MPU: of 96 known clips, {kept} (")
    assert text.splitlines()[1].startswith(f"Of 96 unknown clips, {caught} (")
    assert "balanced accuracy at the threshold" in text and "95% of the 96 training samples" in text
    assert "\nblur 1 " in text


def test_thresholded_figures_stand_beside_their_rule_and_kept_share(tmp_path):
    scores = synthetic_scores(methods={"MPU": "mpu", "VoE": "voe", "KNN": "knn"})
    (benchmark,) = compare(saved(tmp_path, [scores]), resamples=100)
    main_table, _, differences, leads, _ = benchmark_tables(benchmark)
    kept = [f"{method.figures['known_kept']:.2f}" for method in evaluate(scores).methods]
    assert main_table.header[1:5] == ("Open maF1", 'Thresholded "AUC"', "Known kept", "Threshold rule")
    assert [row[3:5] for row in main_table.rows] == list(
        zip(kept, ["train 95%", "train 95%", "cross-fitted 95%"], strict=True)
    )
    assert not {(2, 1), (2, 2)} & main_table.best
    assert ["(other rule)" in cell for cell in differences.rows[1][1:]] == [True, True, False, False, False]
    assert sorted(leads.rows[0][1:3]) == ["MPU", "VoE"] and "the rule train 95%" in leads.notes[1]
    assert paper_table(benchmark, ["open_maf1"]).header[1:] == ("Open maF1", "Known kept", "Threshold rule")
    assert "cross-fitted 95%" in evaluation_text(evaluate(scores))


def test_class_splits_in_the_table_and_the_csv(tmp_path, no_page):
    runs = [
        synthetic_scores(split, methods={"A": "mpu"}, run={"config": "A", "seed": 0, "class_split": split})
        for split in (0, 1)
    ]
    text = write_comparison(saved(tmp_path, runs), tmp_path)
    first, second = (evaluate(run).main.figures_against()["auroc"] for run in runs)
    std = abs(first - second) / 2**0.5
    assert f"{(first + second) / 2:.2f} ± {std:.2f}" in text and "deviation over class splits" in text
    (row,) = csv.DictReader((tmp_path / "comparison.csv").read_text(encoding="utf-8").splitlines())
    assert (row["splits"], row["seeds"], row["auroc_seed_std"]) == ("2", "1", "")
    assert float(row["auroc_split_std"]) == pytest.approx(std, abs=1e-3)


def test_chosen_columns_a_caption_and_a_label_compile(tmp_path, no_page):
    name = AWKWARD + " α–Λ cafe\u0301 *x --y ~^{#}`"
    scores = synthetic_scores(unknown=("HMDB_51", "M&T"), methods={name: "mpu", "[b]": "energy", "*": "knn"})
    options = ["--columns", "accuracy, AUROC,fpr95", "--columns", "open_maf1:M&T", "--resamples", "100"]
    options += ["--caption", f"Top 5% of {name}", "--label", "tab:main_1", "--out", str(tmp_path)]
    assert main(["compare", *map(str, saved(tmp_path, [scores])), *options]) == 0
    lines = (tmp_path / "table.tex").read_text("utf-8").splitlines()
    header = r"Method & Accuracy & AUROC & FPR95 & AUROC & FPR95 & Open maF1 & Known kept & Threshold rule \\"
    assert lines[lines.index(header) - 1] == r"\cmidrule(lr){3-4} \cmidrule(lr){5-7}"
    fpr = min(method.unknown["HMDB_51"].figures["fpr95"] for method in evaluate(scores).methods)
    assert rf"\textbf{{{fpr:.2f}}}" in [line.split(" & ")[3] for line in lines[-6:-3]]
    assert r"\caption{Top 5\% of ={[}a]" in "".join(lines)
    assert r"\newlabel{tab:main_1}{{1}" in compile_latex(tmp_path, "table.tex", "comparison.tex")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--columns", "aurox"], "there is no column 'aurox'; choose from accuracy"),
        (["--columns", "auroc:MiT"], "no unknown set 'MiT'; it has unknown"),
        (["--columns", "accuracy:unknown"], "does not depend on an unknown set"),
        (["--columns", "consistency", "--out", "out"], "has the figure consistency"),
        (["--label", "a}b", "--out", "out"], "may hold only ASCII letters"),
        (["--caption", "Mine"], "add --out"),
    ],
)
def test_wrong_choices_for_the_table(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    save_scores("a.npz", synthetic_scores(evidence=None, methods={"A": "energy"}))
    assert main(["compare", "a.npz", "--resamples", "0", *options]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
