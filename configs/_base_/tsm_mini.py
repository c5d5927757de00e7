_base_ = ["mini.py"]

model = dict(
    type="Recognizer2D",
    data_preprocessor=dict(format_shape="NCHW"),
    backbone=dict(type="ResNetTSMLate", num_segments=4, shift_div=8, frozen_stages=3),
    cls_head=dict(num_segments=4, init_std=0.001),
)
frozen_cache = dict(views=4)

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=1, num_clips=4),
    dict(type="DecodeFrames", short_side=192),
    dict(type="RandomResizedCrop", area_range=(0.4, 1.0)),
    dict(type="Resize", scale=(160, 160), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=1, num_clips=4, test_mode=True),
    dict(type="DecodeFrames", short_side=192),
    dict(type="CenterCrop", crop_size=192),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=4, dataset=dict(pipeline=test_pipeline))
