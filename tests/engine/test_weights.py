import functools
import http.server
import threading

import numpy as np
import pytest
import timm
import torch

from mpu_action.engine.checkpoints import read_checkpoint  # isort: skip
from mmaction.registry import MODELS
from mmaction.utils import register_all_modules
from mmengine import ConfigDict
from mmengine.logging import MessageHub
from mmengine.runner import save_checkpoint

from mpu_action import models  # noqa: F401
from mpu_action.cli.main import main
from mpu_action.engine.config import load_config
from mpu_action.engine.weights import load_for_fine_tuning, load_for_testing
from mpu_action.errors import InputError

ONE_STAGE = {"model.backbone.num_stages": 1, "model.backbone.frozen_stages": -1} | {
    f"model.backbone.{key}": (value,)
    for key, value in dict(out_indices=0, spatial_strides=1, temporal_strides=1, dilations=1).items()
}


def build(name, classes=10, **options):
    register_all_modules()
    return MODELS.build(load_config(name, {"model.cls_head.num_classes": classes, **options}).model)


def write_stock_checkpoint(path, name, head, classes, extra=None):
    """What a stock model and MMEngine write, with the log history that `weights_only` refuses."""
    register_all_modules()
    config = load_config(name).model
    config.cls_head = {"type": head, "num_classes": classes, "in_channels": config.cls_head.in_channels}
    weights = {**MODELS.build(config).state_dict(), **(extra or {})}
    hub = MessageHub.get_instance(str(path))
    hub.update_scalar("train/loss", 1.0)
    save_checkpoint({"meta": {"epoch": 1}, "state_dict": weights, "message_hub": hub.state_dict()}, str(path))
    return weights


def equal_under(prefix, model, weights):
    return all(
        torch.equal(value, weights[key])
        for key, value in model.state_dict().items()
        if key.startswith(prefix)
    )


@pytest.fixture(scope="module")
def kinetics(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "kinetics.pth"
    return path, write_stock_checkpoint(path, "tsm_mini_uce", "TSMHead", 400)


@pytest.mark.parametrize(("name", "head"), [("tsm_r50_uce", "TSMHead"), ("i3d_r50_uce", "I3DHead")])
def test_a_kinetics_checkpoint_gives_the_backbone_and_not_its_head(name, head, tmp_path):
    weights = write_stock_checkpoint(tmp_path / "k400.pth", name, head, 400)
    model = build(name, 101)
    summary = load_for_fine_tuning(model, str(tmp_path / "k400.pth"), None)
    assert equal_under("backbone.", model, weights)
    assert "318 tensors" in summary and "the head is new" in summary


def test_a_checkpoint_from_a_url_is_fetched_once(kinetics, tmp_path, monkeypatch):
    path, weights = kinetics
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = f"http://127.0.0.1:{server.server_port}"
        read_checkpoint(f"{folder}/kinetics.pth")
        with pytest.raises(InputError, match=r"cannot download .*absent\.pth.*404"):
            read_checkpoint(f"{folder}/absent.pth")
        server.shutdown()
    model = build("tsm_mini_uce")
    load_for_fine_tuning(model, f"{folder}/kinetics.pth", None)
    assert equal_under("backbone.", model, weights)


def test_a_checkpoint_in_dear_s_layout_gives_its_head_too(tmp_path):
    extra = {"debias_head.f1_fc.weight": torch.ones(2)}
    weights = write_stock_checkpoint(tmp_path / "dear.pth", "i3d_mini_uce", "I3DHead", 10, extra)
    model = build("i3d_mini_uce")
    summary = load_for_fine_tuning(model, str(tmp_path / "dear.pth"), None)
    assert equal_under("", model, weights)
    assert "and its head" in summary and "Not used: debias_head" in summary

    model = build("i3d_mini_dear")
    load_for_testing(model, read_checkpoint(tmp_path / "dear.pth"))
    assert equal_under("cls_head.fc_cls", model, weights)


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("rpl", {"fc_cls.weight": "fc_centers.weight", "radius": "loss_cls.radius"}),
        (
            "bnn",
            {f"fc_cls.{part}": f"bnn_cls.bnn_layer.{part}_mu" for part in ("weight", "bias")}
            | {f"fc_cls.{part}_rho": f"bnn_cls.bnn_layer.{part}_rho" for part in ("weight", "bias")},
        ),
    ],
)
def test_dear_s_rpl_and_bnn_heads_are_read(method, names, tmp_path):
    model = build(f"i3d_mini_{method}", **ONE_STAGE)
    head = {name: torch.rand_like(value) for name, value in model.cls_head.state_dict().items()}
    theirs = {key: value for key, value in model.state_dict().items() if key.startswith("backbone.")}
    theirs |= {f"cls_head.{names[name]}": value for name, value in head.items()}
    torch.save({"state_dict": theirs}, tmp_path / "dear.pth")
    load_for_testing(model, read_checkpoint(tmp_path / "dear.pth"))
    torch.testing.assert_close(model.cls_head.state_dict(), head)

    model = build(f"i3d_mini_{method}", **ONE_STAGE)
    assert load_for_fine_tuning(model, str(tmp_path / "dear.pth"), None).endswith("and its head.")
    torch.testing.assert_close(model.cls_head.state_dict(), head)
    with pytest.raises(InputError, match="does not fit"):
        load_for_testing(build("i3d_mini_softmax", **ONE_STAGE), read_checkpoint(tmp_path / "dear.pth"))


def test_numpy_strings_and_a_whole_message_hub_are_no_obstacle(command, trained, tmp_path):
    checkpoint = torch.load(trained / "epoch_2.pth", weights_only=True)
    hub = MessageHub.get_instance(str(tmp_path))
    hub.update_scalar("train/loss", 1.0)
    notes = {"classes": np.array(["up", "down"]), "best": np.str_("up"), "cfg": ConfigDict(a={"b": 1})}
    notes |= {"more": [np.bytes_(b"x"), np.True_, np.uint8(1), np.float16(1)]}
    checkpoint["meta"] |= notes
    torch.save({**checkpoint, "message_hub": hub}, tmp_path / "epoch_2.pth")
    meta = read_checkpoint(tmp_path / "epoch_2.pth").meta
    assert meta["classes"].tolist() == ["up", "down"] and meta["best"] == "up"
    assert main(command("train", tmp_path, "--resume")) == 0
    resumed, whole = (read_checkpoint(folder / "epoch_3.pth") for folder in (tmp_path, trained))
    assert resumed.digest() == whole.digest()


def test_a_stored_mean_and_std_are_checked_against_the_config_s(command, trained, tmp_path):
    model, weights = build(command("train", trained)[1], 4), read_checkpoint(trained / "best.pth").weights
    pixels = {f"data_preprocessor.{key}": value for key, value in model.data_preprocessor.named_buffers()}
    assert len(pixels) == 2
    torch.save(weights | pixels, tmp_path / "same.pth")
    load_for_testing(model, read_checkpoint(tmp_path / "same.pth"))
    assert equal_under("", model, weights)
    torch.save(weights | {"data_preprocessor.mean": torch.full((3, 1, 1), 127.5)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"set model.data_preprocessor.mean=\[127.5, 127.5, 127.5\]"):
        load_for_testing(model, read_checkpoint(tmp_path / "other.pth"))


def test_a_head_for_other_classes_of_the_same_count_is_replaced(command, trained):
    model = build(command("train", trained)[1], 4)
    assert "the head is new" in load_for_fine_tuning(model, str(trained / "best.pth"), ("a", "b", "c", "d"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("tsm_mini_uce", {"model.backbone.depth": 34}, "it lacks"), ("i3d_mini_uce", {}, "shapes differ")],
)
def test_a_backbone_that_does_not_match_is_an_error(kinetics, name, options, message):
    with pytest.raises(InputError, match=rf"kinetics\.pth does not fit.*{message}"):
        load_for_fine_tuning(build(name, **options), str(kinetics[0]), None)


@pytest.mark.parametrize("layout", ["tsm", "i3d"])
def test_imagenet_weights_reproduce_timm_on_a_still_video(layout, shared_data):
    del shared_data  # where that is at hand, so is the model hub
    name = "resnet18.a1_in1k"
    image = torch.randn(1, 3, 32, 32)
    expected = timm.create_model(name, pretrained=True).eval().forward_features(image)[0]
    model = build(f"{layout}_mini_uce")
    load_for_fine_tuning(model, f"timm:{name}", None)
    model.eval()
    # The middle frame is out of reach of the zeros that pad both ends.
    if layout == "tsm":
        for module in model.modules():
            module.num_segments = 24
        middle = model.backbone(image.repeat(24, 1, 1, 1))[12]
    else:
        middle = model.backbone(image[:, :, None].repeat(1, 1, 24, 1, 1))[0, :, 6]
    assert expected.abs().max() > 0.1
    torch.testing.assert_close(middle, expected, atol=1e-3, rtol=1e-3)


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return exec, (f"open({str(self.marker)!r}, 'w').close()",)


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"state_dict": RunsCode(tmp_path / "ran")}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match=r"bad\.pth: loading it would run .*exec"):
        read_checkpoint(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


def test_damaged_and_newer_checkpoints_are_named(trained, tmp_path):
    path = tmp_path / "model.pth"
    for contents in (b"", b"<html>Not found</html>", (trained / "best.pth").read_bytes()[:5000]):
        path.write_bytes(contents)
        with pytest.raises(InputError, match=r"model\.pth: it is damaged"):
            read_checkpoint(path)
    checkpoint = torch.load(trained / "best.pth", weights_only=True)
    checkpoint["meta"]["mpu_action"]["version"] += 1
    torch.save(checkpoint, path)
    with pytest.raises(InputError, match="newer"):
        read_checkpoint(path)
