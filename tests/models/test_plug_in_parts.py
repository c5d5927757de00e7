"""A loss and a backbone from a file outside the package, and what a saved model may name."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from unrendered import build_plot

from mpu_action.models import EvidentialLoss, register_loss  # isort: skip
import torch
from mmaction.registry import MODELS

from mpu_action import InputError, Recognizer
from mpu_action.backbones.checkpoint.network import StandaloneModel
from mpu_action.cli.main import main
from mpu_action.engine.config import load_config
from mpu_action.evidential import Evidence
from mpu_action.labels.synthetic import write_synthetic_dataset
from mpu_action.models.evidential_head import EvidentialHead

TINY = str(Path(__file__).parents[1] / "engine/tiny_tsm.py")
LOSS = """
import torch
from mpu_action.evidential import uce_loss
from mpu_action.models import EvidentialLoss, register_loss

@register_loss
class TemperedLoss(EvidentialLoss):
    def __init__(self, evidence, start):
        super().__init__(evidence)
        self.temperature = torch.nn.Parameter(torch.tensor(start))

    def terms(self, logits, labels):
        return {"loss_tempered": uce_loss(logits / self.temperature, labels, self.evidence)}
"""
BACKBONE = """
import torch
from mmaction.registry import MODELS

@MODELS.register_module()
class PatchTokens(torch.nn.Conv2d):
    def forward(self, frames):
        return super().forward(frames).flatten(2).mT
"""
CONFIG = f"""
_base_ = [{TINY!r}]
custom_imports = dict(imports=["mpu_action.models", "my_loss", "my_backbone"])
model = dict(
    backbone=dict(_delete_=True, type="PatchTokens", in_channels=3, out_channels=64, kernel_size=8, stride=8),
    cls_head=dict(type="EvidentialHead", loss_cls=dict(type="TemperedLoss", start=2.0)),
)
train_cfg = dict(max_epochs=1)
"""


def forget(module, part):
    sys.modules.pop(module, None)
    MODELS.module_dict.pop(part, None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the plug-ins, which can be imported, and a model that was trained with them."""
    folder = tmp_path_factory.mktemp("plug_ins")
    for name, text in {"my_loss": LOSS, "my_backbone": BACKBONE, "config": CONFIG}.items():
        (folder / f"{name}.py").write_text(text)
    write_synthetic_dataset(folder / "data", train=1, calibration=1, test=1)
    arguments = [f"{folder}/config.py", "--data", f"{folder}/data", "--work-dir", f"{folder}/run"]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr("mpu_action.report.page.save_plot", build_plot)
        assert (
            main(["train", *arguments]) == main(["test", *arguments, "--save-model", f"{folder}/model"]) == 0
        )
        yield folder
    forget("my_loss", "TemperedLoss")
    forget("my_backbone", "PatchTokens")


def predict(model, folder):
    return Recognizer.load(model).predict(folder / "data/videos/up/known_000.avi")


def test_a_model_needs_its_backbone_imported_and_never_its_loss(folder):
    expected = predict(folder / "model", folder)
    forget("my_loss", "TemperedLoss")
    forget("my_backbone", "PatchTokens")
    with pytest.raises(InputError, match=r"'PatchTokens'.*--import"):
        predict(folder / "model", folder)
    assert not {"my_loss", "my_backbone"} & sys.modules.keys()
    __import__("my_backbone")
    assert predict(folder / "model", folder) == expected and "my_loss" not in sys.modules


@pytest.mark.parametrize(
    ("part", "settings", "cause"),
    [
        ("neck", {"type": "my_loss.TemperedLoss"}, "no registered part"),
        ("backbone", {"type": "timm.resnet18", "pretrained": True}, "no registered part"),
        ("neck", {"type": "CLIPSimilarity"}, "no part of a recognizer"),
    ],
)
def test_a_model_cannot_name_parts_that_import_or_fetch(part, settings, cause, folder, tmp_path):
    manifest = shutil.copytree(folder / "model", tmp_path / "model") / "model.json"
    content = json.loads(manifest.read_text())
    content["backbone"]["settings"]["model"][part] = settings
    manifest.write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        predict(manifest.parent, folder)


def test_the_network_needs_no_scorer_so_a_checkpoint_serves_fit_without_that_plug_in():
    config = load_config(TINY, {"model.cls_head.scorer": "not_imported", "model.cls_head.num_classes": 2})
    assert StandaloneModel(config.as_json_values()["model"], []).module.cls_head.num_classes == 2


def test_a_loss_that_is_not_imported_is_named_with_the_flag():
    with pytest.raises(InputError, match=r"not MyLoss.*--import"):
        EvidentialHead(num_classes=2, in_channels=2, loss_cls={"type": "MyLoss"})


def test_a_loss_that_cannot_work_is_refused():
    class UCELoss(EvidentialLoss):
        def terms(self, logits, labels):
            return {"error": logits.sum(-1)}

    with pytest.raises(InputError, match=r"already .* 'UCELoss'"):
        register_loss(UCELoss)
    with pytest.raises(InputError, match="sub-class of EvidentialLoss"):
        register_loss(torch.nn.MSELoss)
    with pytest.raises(InputError, match='"loss" in one of its keys'):
        UCELoss(Evidence())(torch.ones(2, 3), torch.zeros(2))


def test_a_notebooks_cell_can_register_its_loss_again():
    made = [register_loss(type("CellLoss", (EvidentialLoss,), {"__module__": "__main__"})) for _ in range(2)]
    assert MODELS.module_dict.pop("CellLoss") is made[1]
