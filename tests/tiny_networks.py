"""An I3D and a TSM with a few channels and random weights, batch norm's included."""

import torch

from mpu_action.backbones.checkpoint.network import StandaloneModel
from mpu_action.engine.config import load_config

SMALL = {
    "i3d": {
        "model.backbone": dict(depth=18, base_channels=8, inflate=((1, 1), (1, 0), (0, 0), (0, 1))),
        "sampler": dict(type="SampleFrames", clip_len=16, frame_interval=1, test_mode=True),
        "crop": "ThreeCrop",
    },
    "tsm": {
        "model.backbone": dict(
            type="ResNetTSMShallow", depth=18, num_stages=1, strides=(1,), dilations=(1,), out_indices=(0,)
        ),
        "sampler": dict(type="DenseSampleFrames", clip_len=1, num_clips=8, sample_range=8, test_mode=True),
        "crop": "CenterCrop",
    },
}


def tiny_network(architecture, method="uce"):
    """Its config as JSON values, and the recognizer."""
    config, small = load_config(f"{architecture}_r50_{method}", {}).as_json_values(), SMALL[architecture]
    config["model"]["backbone"] |= small["model.backbone"]
    config["model"]["cls_head"] |= {"num_classes": 4, "in_channels": 64}
    steps = config["test_dataloader"]["dataset"]["pipeline"]
    steps[1], steps[3]["scale"], steps[4] = (
        small["sampler"],
        [-1, 32],
        {"type": small["crop"], "crop_size": 32},
    )
    torch.manual_seed(0)
    network = StandaloneModel(config["model"], steps).module.eval()
    for module in network.modules():
        if hasattr(module, "running_var"):
            for values in (module.weight, module.running_var):
                values.data.uniform_(0.5, 1.5)
            for values in (module.bias, module.running_mean):
                values.data.normal_(0, 0.2)
    return config, network
