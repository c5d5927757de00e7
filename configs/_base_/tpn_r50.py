_base_ = ["ucf101_hmdb51.py"]

model = dict(
    type="Recognizer3D",
    data_preprocessor=dict(format_shape="NCTHW"),
    backbone=dict(type="ResNet3dSlowOnly", depth=50, pretrained2d=False, out_indices=(2, 3)),
    neck=dict(
        type="TPN",
        in_channels=(1024, 2048),
        out_channels=1024,
        spatial_modulation_cfg=dict(in_channels=(1024, 2048), out_channels=2048),
        temporal_modulation_cfg=dict(downsample_scales=(8, 8)),
        upsample_cfg=dict(scale_factor=(1, 1, 1)),
        downsample_cfg=dict(downsample_scale=(1, 1, 1)),
        level_fusion_cfg=dict(in_channels=(1024, 1024), mid_channels=(1024, 1024), out_channels=2048),
        aux_head_cfg=dict(out_channels=101, loss_weight=0.5),  # the head widens it for more classes
    ),
    cls_head=dict(in_channels=2048, init_std=0.01),
)
load_from = (
    "https://download.openmmlab.com/mmaction/v1.0/recognition/tpn/"
    "tpn-slowonly_imagenet-pretrained-r50_8xb8-8x8x1-150e_kinetics400-rgb/"
    "tpn-slowonly_imagenet-pretrained-r50_8xb8-8x8x1-150e_kinetics400-rgb_20220913-fed3f4c1.pth"
)
optim_wrapper = dict(optimizer=dict(lr=2e-3, nesterov=True), clip_grad=dict(max_norm=40))

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=8, frame_interval=8, num_clips=1),
    dict(type="DecodeFrames"),
    dict(type="RandomResizedCrop"),
    dict(type="Resize", scale=(224, 224), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="ColorJitter"),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=8, frame_interval=8, num_clips=10, test_mode=True),
    dict(type="DecodeFrames"),
    dict(type="Resize", scale=(-1, 256)),
    dict(type="ThreeCrop", crop_size=256),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(num_workers=4, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
