_base_ = ["../_base_/cifar10_full.py"]

model = dict(
    # The gradient penalty's target of 1 is meant for standardised pixels.
    data_preprocessor=dict(mean=(0.4914, 0.4822, 0.4465), std=(0.247, 0.243, 0.262)),
    backbone=dict(type="CifarResNet18"),
    cls_head=dict(type="DUQHead", length_scale=0.1, centroid_momentum=0.999, penalty_weight=0.75),
)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05, momentum=0.9, weight_decay=5e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[60, 120, 160], gamma=0.2)]
open_set = dict(method="DUQ", rows={"DUQ": "kernel"})
