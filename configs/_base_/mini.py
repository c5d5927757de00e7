# The CPU-sized schedule: a ResNet-18 from ImageNet, on a few hundred clips.
_base_ = ["video.py"]

data = dict(root="data/far")
load_from = "timm:resnet18.a1_in1k"
model = dict(backbone=dict(depth=18, pretrained2d=False, frozen_stages=2), cls_head=dict(in_channels=512))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=6, val_interval=2)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"fc_cls": dict(lr_mult=5)}),
    clip_grad=dict(max_norm=20),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=20),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
# A last batch of one clip would upset batch norm.
train_dataloader = dict(drop_last=True)
