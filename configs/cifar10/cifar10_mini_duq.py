_base_ = ["../_base_/cifar10_mini.py"]

model = dict(cls_head=dict(type="DUQHead", centroid_size=64, centroid_momentum=0.99, penalty_weight=0.05))
# The gradient penalty makes a step about three times as slow.
train_cfg = dict(max_epochs=4)
optim_wrapper = dict(optimizer=dict(lr=0.002))
open_set = dict(method="DUQ", rows={"DUQ": "kernel"})
