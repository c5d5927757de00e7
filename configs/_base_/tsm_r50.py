_base_ = ["ucf101_hmdb51.py"]

model = dict(
    type="Recognizer2D",
    data_preprocessor=dict(format_shape="NCHW"),
    backbone=dict(type="ResNetTSM", depth=50, num_segments=8, shift_div=8, pretrained2d=False),
    cls_head=dict(in_channels=2048, num_segments=8, init_std=0.001),
)
load_from = (
    "https://download.openmmlab.com/mmaction/v1.0/recognition/tsm/"
    "tsm_imagenet-pretrained-r50_8xb16-dense-1x1x8-50e_kinetics400-rgb/"
    "tsm_imagenet-pretrained-r50_8xb16-dense-1x1x8-50e_kinetics400-rgb_20220831-f55d3c2b.pth"
)
optim_wrapper = dict(
    clip_grad=dict(max_norm=20),
    # TSM's `fc_lr5` policy, by the names of the parameters.
    paramwise_cfg=dict(
        norm_decay_mult=0,
        custom_keys={"fc_cls.weight": dict(lr_mult=5), "fc_cls.bias": dict(lr_mult=10, decay_mult=0)},
    ),
)

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="DenseSampleFrames", clip_len=1, frame_interval=1, num_clips=8),
    dict(type="DecodeFrames"),
    dict(type="Resize", scale=(-1, 256)),
    dict(type="MultiScaleCrop", input_size=224, scales=(1, 0.875, 0.75, 0.66), num_fixed_crops=13),
    dict(type="Resize", scale=(224, 224), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="DenseSampleFrames", clip_len=1, num_clips=8, num_sample_positions=10, test_mode=True),
    dict(type="DecodeFrames"),
    dict(type="Resize", scale=(-1, 256)),
    dict(type="CenterCrop", crop_size=224),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(num_workers=4, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
