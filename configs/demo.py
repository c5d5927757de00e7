# A small TSM, from random weights, on the synthetic clips of `mpu-action demo`.
_base_ = ["_base_/video.py"]

model = dict(
    type="Recognizer2D",
    data_preprocessor=dict(format_shape="NCHW"),
    backbone=dict(
        type="ResNetTSMShallow",
        depth=18,
        num_stages=1,
        strides=(1,),
        dilations=(1,),
        out_indices=(0,),
        num_segments=8,
        shift_div=4,
        pretrained2d=False,
    ),
    cls_head=dict(type="EvidentialTSMHead", scorer="mpu", in_channels=64, dropout_ratio=0.1),
)
open_set = dict(method="UCE", threshold_from="calibration")
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=15, val_interval=5)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-3, weight_decay=0.05))
param_scheduler = [dict(type="CosineAnnealingLR", convert_to_iter_based=True)]

# No flips: they would turn one direction of motion into another.
train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=8, frame_interval=2),
    dict(type="DecodeFrames"),
    dict(type="RandomCrop", size=48),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="SampleFrames", clip_len=8, frame_interval=2, test_mode=True),
    dict(type="DecodeFrames"),
    dict(type="CenterCrop", crop_size=48),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=8, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=8, dataset=dict(pipeline=test_pipeline))
