_base_ = ["../../configs/demo.py"]

train_cfg = dict(max_epochs=3, val_interval=1)
train_dataloader = dict(batch_size=4)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=-1, save_best="acc/top1"))
model = dict(backbone=dict(num_segments=4), cls_head=dict(num_segments=4))
optim_wrapper = dict(optimizer=dict(fused=True))

_start = [dict(type="OpenVideo")]
_end = [dict(type="FormatShape", input_format="NCHW"), dict(type="PackActionInputs")]
train_dataloader["dataset"] = dict(
    pipeline=[
        *_start,
        dict(type="SampleFrames", clip_len=4, frame_interval=2),
        dict(type="DecodeFrames"),
        dict(type="RandomCrop", size=24),
        *_end,
    ]
)
val_dataloader = dict(
    dataset=dict(
        pipeline=[
            *_start,
            dict(type="SampleFrames", clip_len=4, frame_interval=2, num_clips=2, test_mode=True),
            dict(type="DecodeFrames", short_side=24),
            *_end,
        ]
    )
)
test_dataloader = val_dataloader
