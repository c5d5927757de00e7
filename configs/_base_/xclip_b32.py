# X-CLIP from Kinetics-400, on 8 evenly spread frames. The schedule is our choice.
_base_ = ["video.py"]

data = dict(root="data/ucf101_hmdb51")
load_from = "hf:microsoft/xclip-base-patch32"
channels_last = False
model = dict(
    type="Recognizer3D",
    data_preprocessor=dict(format_shape="NCTHW"),
    backbone=dict(type="XCLIP"),
    cls_head=dict(in_channels=512, init_std=0.01),
)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=10, val_interval=2)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    # The head is new, and the further a pretrained layer is from it, the less it moves.
    paramwise_cfg=dict(
        norm_decay_mult=0,
        custom_keys={"backbone.vision_model": dict(lr_mult=0.01), "backbone": dict(lr_mult=0.1)},
    ),
    clip_grad=dict(max_norm=20),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=20),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]

train_pipeline = [
    dict(type="OpenVideo"),
    dict(type="UniformSample", clip_len=8),
    dict(type="DecodeFrames", short_side=256),
    dict(type="RandomResizedCrop", area_range=(0.4, 1.0)),
    dict(type="Resize", scale=(224, 224), keep_ratio=False),
    dict(type="Flip", flip_ratio=0.5),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
test_pipeline = [
    dict(type="OpenVideo"),
    dict(type="UniformSample", clip_len=8, test_mode=True),
    dict(type="DecodeFrames", short_side=224),
    dict(type="CenterCrop", crop_size=224),
    dict(type="FormatShape", input_format="NCTHW"),
    dict(type="PackActionInputs"),
]
train_dataloader = dict(batch_size=16, drop_last=True, num_workers=4, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(batch_size=16, num_workers=4, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(batch_size=16, num_workers=4, dataset=dict(pipeline=test_pipeline))
