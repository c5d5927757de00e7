# Someone's existing MMAction2 config. Only `custom_imports` and the head's type are ours.
custom_imports = dict(imports=["mpu_action.models"])
default_scope = "mmaction"
model = dict(
    type="Recognizer2D",
    data_preprocessor=dict(type="ActionDataPreprocessor", mean=[128] * 3, std=[58] * 3),
    backbone=dict(type="ResNetTSM", depth=18, num_segments=2, pretrained2d=False),
    cls_head=dict(
        type="EvidentialTSMHead",
        num_classes=4,
        in_channels=512,
        num_segments=2,
        spatial_type="avg",
        consensus=dict(type="AvgConsensus", dim=1),
        is_shift=True,
        average_clips="prob",
    ),
)
_dataset = dict(
    type="VideoDataset",
    ann_file="train.txt",
    data_prefix=dict(video="videos"),
    pipeline=[
        dict(type="DecordInit", io_backend="disk"),
        dict(type="SampleFrames", clip_len=1, frame_interval=1, num_clips=2, test_mode=True),
        dict(type="DecordDecode"),
        dict(type="CenterCrop", crop_size=32),
        dict(type="FormatShape", input_format="NCHW"),
        dict(type="PackActionInputs"),
    ],
)
train_dataloader = dict(batch_size=6, sampler=dict(type="DefaultSampler", shuffle=True), dataset=_dataset)
test_dataloader = dict(batch_size=6, sampler=dict(type="DefaultSampler", shuffle=False), dataset=_dataset)
test_cfg = dict(type="TestLoop")
test_evaluator = dict(type="AccMetric")
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=1)
optim_wrapper = dict(
    constructor="TSMOptimWrapperConstructor",
    paramwise_cfg=dict(fc_lr5=True),
    optimizer=dict(type="SGD", lr=0.001, momentum=0.9, weight_decay=1e-4),
)
default_hooks = dict(checkpoint=dict(type="CheckpointHook", interval=1, save_best="auto"))
