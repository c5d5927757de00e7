# DEAR's schedule. It is for a batch of 8 on one GPU; docs/training.md says how to keep that on several.
_base_ = ["video.py"]

data = dict(root="data/ucf101_hmdb51")
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=50, val_interval=5)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=1e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[20, 40], gamma=0.1)]
