_base_ = ["mini.py"]

# No stride in time, since there are only 4 frames. Inflating a block triples its cost, so just one is.
model = dict(
    type="Recognizer3D",
    data_preprocessor=dict(format_shape="NCTHW"),
    backbone=dict(
        type="ResNet3d",
        conv1_kernel=(1, 7, 7),
        conv1_stride_t=1,
        pool1_stride_t=1,
        with_pool2=False,
        inflate=((0, 0), (0, 0), (1, 0), (0, 0)),
        zero_init_residual=False,
    ),
    cls_head=dict(init_std=0.01),
)

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=4, frame_interval=8, num_clips=1),
    dict(type="DecodeFrames", short_side=192),
    dict(type="RandomResizedCrop", area_range=(0.4, 1.0)),
    dict(type="Resize", scale=(160, 160), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=4, frame_interval=8, num_clips=1, test_mode=True),
    dict(type="DecodeFrames", short_side=192),
    dict(type="CenterCrop", crop_size=192),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=4, dataset=dict(pipeline=test_pipeline))
