"""MMAction2's own configs for ten backbones, shrunk in depth, width, picture size and views."""

from mpu_action.engine.config import load_config

_TWO_STAGES = dict(depth=18, num_stages=2, dilations=(1, 1), out_indices=(1,))
_TRANSFORMER = dict(img_size=32, embed_dims=24, num_heads=2)
_TPN = dict(
    in_channels=(32, 64),
    out_channels=32,
    spatial_modulation_cfg=dict(in_channels=(32, 64), out_channels=64),
    level_fusion_cfg=dict(in_channels=(32, 32), mid_channels=(32, 32), out_channels=64),
)
# The config's file, and what shrinks its model.
STOCK = {
    "TSM": (
        "tsm/tsm_imagenet-pretrained-r50_8xb16-1x1x8-50e_kinetics400-rgb",
        dict(backbone=dict(depth=18), cls_head=dict(in_channels=512)),
    ),
    "TSN": (
        "tsn/tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb",
        dict(backbone=dict(_TWO_STAGES, strides=(1, 2)), cls_head=dict(in_channels=128)),
    ),
    "I3D": (
        "i3d/i3d_imagenet-pretrained-r50_8xb8-32x2x1-100e_kinetics400-rgb",
        dict(backbone=dict(base_channels=2), cls_head=dict(in_channels=64)),
    ),
    "C3D": ("c3d/c3d_sports1m-pretrained_8xb30-16x1x1-45e_ucf101-rgb", dict(backbone=dict(out_dim=512))),
    "SlowFast": (
        "slowfast/slowfast_r50_8xb8-4x16x1-256e_kinetics400-rgb",
        dict(
            backbone=dict(
                slow_pathway=dict(depth=18, base_channels=16), fast_pathway=dict(depth=18, base_channels=2)
            ),
            cls_head=dict(in_channels=128 + 16),
        ),
    ),
    "TPN": (
        "tpn/tpn-slowonly_imagenet-pretrained-r50_8xb8-8x8x1-150e_kinetics400-rgb",
        dict(backbone=dict(depth=18, base_channels=8), neck=_TPN),
    ),
    "X3D": (
        "x3d/x3d_s_13x6x1_facebook-kinetics400-rgb",
        dict(
            backbone=dict(gamma_b=1, gamma_d=0.3, num_stages=2, spatial_strides=(2, 2)),
            cls_head=dict(in_channels=48),
        ),
    ),
    "VideoSwin": (
        "swin/swin-tiny-p244-w877_in1k-pre_8xb8-amp-32x2x1-30e_kinetics400-rgb",
        dict(
            backbone=dict(
                arch=dict(_delete_=True, embed_dims=4, depths=(2, 1, 1, 1), num_heads=(1, 1, 2, 2)),
                window_size=(8, 2, 2),
            ),
            cls_head=dict(in_channels=32),
        ),
    ),
    "TimeSformer": (
        "timesformer/timesformer_divST_8xb8-8x32x1-15e_kinetics400-rgb",
        dict(backbone=dict(_TRANSFORMER, num_transformer_layers=1), cls_head=dict(in_channels=24)),
    ),
    "VideoMAE": (
        "videomae/vit-base-p16_videomae-k400-pre_16x4x1_kinetics-400",
        dict(backbone=dict(_TRANSFORMER, depth=1), cls_head=dict(in_channels=24)),
    ),
}
_LOADER = dict(batch_size=4, num_workers=0, persistent_workers=False)


def shrunk_config(name, folder):
    """With MMAction2's own head."""
    file, model = STOCK[name]
    path = folder / f"{name}.py"
    path.write_text(f'_base_ = ["mmaction::recognition/{file}.py"]\nmodel = {model!r}\n')
    config = load_config(path)
    if "train_dataloader" not in config:  # X3D's and VideoMAE's are for testing alone
        steps = [dict(step) for step in config.test_dataloader.dataset.pipeline]
        steps[1].update(num_clips=1, test_mode=False)
        steps[-3]["type"] = "CenterCrop"
        config.train_dataloader = {**config.test_dataloader, "dataset": dict(pipeline=steps)}
        config.train_cfg = dict(type="EpochBasedTrainLoop")
        config.optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3))
    side = 16 if name == "C3D" else 32
    for loader in filter(None, map(config.get, ("train_dataloader", "val_dataloader", "test_dataloader"))):
        loader.update(_LOADER)
        for step in loader.dataset.pipeline:
            step.update(_shrunk_step(step, side, name))
    config.train_cfg.update(max_epochs=2, val_interval=2)
    config.default_hooks.checkpoint.interval = 1
    return config


def _shrunk_step(step, side, name):
    sizes = {"crop_size": side, "input_size": side, "size": side, "scale_range": (side, side + 4)}
    if "scale" in step:
        sizes["scale"] = (-1 if step["scale"][0] == -1 else side, side)
    if name != "TSM":
        sizes["num_clips"] = min(step.get("num_clips", 1), 1 if name == "C3D" else 2)
    return {key: value for key, value in sizes.items() if key in step}
