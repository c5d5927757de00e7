# What the full recipes share: the protocol of Re-EDL (Chen et al.), whose table the baselines come from.
_base_ = ["cifar.py"]

model = dict(data_preprocessor=dict(padding=4, max_degrees=15))
train_dataloader = dict(batch_size=64)
train_cfg = dict(max_epochs=200)
