"""Our heads in MMAction2's own configs, where only their type and number of classes change."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from stock_configs import STOCK, shrunk_config

from mpu_action import Recognizer
from mpu_action.cli.main import main
from mpu_action.engine.checkpoints import Checkpoint, read_checkpoint
from mpu_action.errors import InputError
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores
from mpu_action.labels.synthetic import write_synthetic_dataset

import mpu_action.models  # noqa: F401  # isort: skip
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import register_all_modules
from mmengine.optim import build_optim_wrapper

from mpu_action.backbones.checkpoint.graph import ViewGraph
from mpu_action.backbones.checkpoint.network import StandaloneModel, predicting_parts

HEADS = ("EvidentialHead", "SoftmaxHead", "BayesianHead", "RPLHead", "PSLHead")


@pytest.fixture(autouse=True)
def nothing_is_downloaded(monkeypatch):
    monkeypatch.setattr("torch.hub.download_url_to_file", lambda url, *_, **__: pytest.fail(f"fetches {url}"))
    register_all_modules()
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    write_synthetic_dataset(folder, train=1, calibration=1, test=1)
    return folder


def videos(config, count):
    """Random pixels in the shape of the config's training batch."""
    sampler = config.train_dataloader.dataset.pipeline[1]
    frames = sampler.clip_len * sampler.num_clips
    side = 16 if config.model.backbone.type == "C3D" else 32
    view = (frames, 3) if config.model.type == "Recognizer2D" else (1, 3, frames)
    return torch.randn(count, *view, side, side), [ActionDataSample().set_gt_label(n) for n in range(count)]


@pytest.mark.parametrize("name", [name for name in STOCK if name != "C3D"])  # C3D is large at any depth
def test_a_stock_heads_weights_give_its_answers(name, tmp_path):
    config = shrunk_config(name, tmp_path)
    stock = MODELS.build(config.model).eval()
    ours = MODELS.build({**config.model.cls_head, "type": "SoftmaxHead"}).eval()
    ours.load_state_dict(
        {key.replace("fc2", "fc_cls"): each for key, each in stock.cls_head.state_dict().items()}
    )
    inputs, samples = videos(config, 2)
    inputs = torch.cat([inputs, 3 * inputs.flip(-1)], dim=1)  # two views of each
    with torch.no_grad():
        feats, arguments = stock.extract_feat(inputs, test_mode=True)
        expected, found = (
            torch.stack([each.pred_score for each in head.predict(feats, samples, **arguments)])
            for head in (stock.cls_head, ours)
        )
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", ["TSM", "TSN", "SlowFast", "TPN", "X3D", "TimeSformer"])
def test_every_head_trains_all_its_weights_with_the_stock_optimizer(name, tmp_path):
    config = shrunk_config(name, tmp_path)
    stock = MODELS.build(config.model)
    for head in HEADS:  # PSL comes last, since its recognizer goes on making shuffled copies
        stock.cls_head = MODELS.build({**config.model.cls_head, "type": head, "num_classes": 3})
        assert_trains(stock, config)


def assert_trains(stock, config):
    optimizer = build_optim_wrapper(stock, config.optim_wrapper).optimizer
    losses = stock.train()(*videos(config, 2), mode="loss")
    own = list(stock.cls_head.parameters())
    assert all(each.any() for each in torch.autograd.grad(stock.parse_losses(losses)[0], own))
    trained = [id(each) for group in optimizer.param_groups for each in group["params"]]
    assert sorted(trained) == sorted(map(id, stock.parameters()))


def test_debiasing_on_tpn_reads_the_backbone_and_its_second_classifier_fits_the_classes(tmp_path):
    config = shrunk_config("TPN", tmp_path)
    config.model.cls_head.update(type="EvidentialHead", num_classes=500, debias={"in_channels": 32})
    inputs, samples = videos(config, 4)
    samples[0].set_gt_label(499)
    assert {"loss_ced_hsic", "loss_aux"} <= MODELS.build(config.model)(inputs, samples, mode="loss").keys()


@pytest.mark.parametrize(
    ("head", "reads", "cause"),
    [
        ("SoftmaxHead", "pass_probabilities", "MC Dropout on a TSN"),
        ("BayesianHead", "logits", "BayesianHead on a TSN"),
        ("PSLHead", "embeddings", "PSLHead on a TSN"),
    ],
)
def test_what_cannot_be_exported_frame_by_frame_is_named(head, reads, cause, tmp_path):
    config = shrunk_config("TSN", tmp_path)
    config.model.cls_head.type = head
    with pytest.raises(InputError, match=cause):
        ViewGraph(MODELS.build(config.model), (reads,))


def test_a_model_is_saved_from_a_stock_checkpoint_under_our_names(tmp_path):
    config = shrunk_config("X3D", tmp_path)
    weights = MODELS.build(config.model).state_dict()
    config.model.cls_head.type = "SoftmaxHead"
    model, pipeline, saved = predicting_parts(config.as_json_values(), Checkpoint("x3d.pth", {}, weights))
    head = StandaloneModel(model, pipeline).loaded(saved, "cpu").cls_head
    assert head.fc_cls.weight.equal(weights["cls_head.fc2.weight"])


def assert_predicts_as_tested(work_dir, runtime):
    evaluation = evaluate(load_scores(work_dir / "scores.npz"))
    known, model = evaluation.scores.known, Recognizer.load(work_dir / "model", runtime=runtime)
    answers, expected = model.predict(Path(known.root, each) for each in known.ids), evaluation.main.answers
    uncertainty = [each.uncertainty for each in answers]
    np.testing.assert_allclose(uncertainty, expected["known"].uncertainty, rtol=1e-3, atol=1e-5)
    assert [each.closest for each in answers] == [model.class_names[i] for i in expected["known"].predictions]


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("TSM", "BayesianHead"),
        ("TSN", "SoftmaxHead"),
        ("I3D", "PSLHead"),
        ("C3D", "EvidentialHead"),
        ("SlowFast", "EvidentialHead"),
        ("TPN", "EvidentialHead"),
        ("X3D", "RPLHead"),
        ("VideoSwin", "EvidentialHead"),
        ("TimeSformer", "SoftmaxHead"),
        ("VideoMAE", "BayesianHead"),
    ],
)
def test_from_kinetics_weights_to_predictions(name, head, clips, tmp_path, capsys):
    config, kinetics = shrunk_config(name, tmp_path), tmp_path / "kinetics.pth"
    torch.save({"state_dict": MODELS.build(config.model).state_dict()}, kinetics)
    config.model.cls_head.update(type=head, num_classes=4)
    config.custom_imports = {"imports": ["mpu_action.models"]}
    (tmp_path / "mine.py").write_text(config.pretty_text)

    def run(step, folder, *more):
        arguments = [step, tmp_path / "mine.py", *more, "--data", clips, "--work-dir", tmp_path / folder]
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    unused = run("train", "run", "--load-from", kinetics).partition("Not used: ")[2].splitlines()[0]
    assert set(unused.rstrip(".").split(", ")) <= {"cls_head.fc_cls", "cls_head.fc2", "neck.aux_head"}
    run("train", "resumed", "--resume", tmp_path / "run/epoch_1.pth", "--load-from", kinetics)
    digests = [read_checkpoint(tmp_path / each).digest() for each in ("run/epoch_1.pth", "run/epoch_2.pth")]
    assert digests[0] != digests[1] == read_checkpoint(tmp_path / "resumed/epoch_2.pth").digest()
    run("test", "run", "--save-model", tmp_path / "run/model")
    assert_predicts_as_tested(tmp_path / "run", "torch")
    assert main(["export", str(tmp_path / "run/model")]) == 0
    assert_predicts_as_tested(tmp_path / "run", "openvino")
    shutil.rmtree(tmp_path)
