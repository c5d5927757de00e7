_base_ = ["ucf101_hmdb51.py"]

_pathway = dict(type="resnet3d", depth=50, pretrained=None, conv1_stride_t=1, pool1_stride_t=1)
model = dict(
    type="Recognizer3D",
    data_preprocessor=dict(format_shape="NCTHW"),
    backbone=dict(
        type="ResNet3dSlowFast",
        resample_rate=4,
        speed_ratio=4,
        channel_ratio=8,
        slow_pathway=dict(
            _pathway, lateral=True, fusion_kernel=7, conv1_kernel=(1, 7, 7), inflate=(0, 0, 1, 1)
        ),
        fast_pathway=dict(_pathway, lateral=False, base_channels=8, conv1_kernel=(5, 7, 7)),
    ),
    cls_head=dict(in_channels=2048 + 256, init_std=0.01),
)
load_from = (
    "https://download.openmmlab.com/mmaction/v1.0/recognition/slowfast/"
    "slowfast_r50_8xb8-8x8x1-256e_kinetics400-rgb/"
    "slowfast_r50_8xb8-8x8x1-256e_kinetics400-rgb_20220818-1cb6dfc8.pth"
)
optim_wrapper = dict(optimizer=dict(nesterov=True), clip_grad=dict(max_norm=40))

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=32, frame_interval=2, num_clips=1),
    dict(type="DecodeFrames"),
    dict(type="Resize", scale=(-1, 256)),
    dict(type="RandomResizedCrop"),
    dict(type="Resize", scale=(224, 224), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=32, frame_interval=2, num_clips=10, test_mode=True),
    dict(type="DecodeFrames"),
    dict(type="Resize", scale=(-1, 256)),
    dict(type="ThreeCrop", crop_size=256),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(num_workers=4, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=1, num_workers=4, dataset=dict(pipeline=test_pipeline))
