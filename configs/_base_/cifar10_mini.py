# The CPU-sized schedule: a small network, on a fifth of the images at most.
_base_ = ["cifar.py"]

data = dict(max_train=10_000, max_test=2_000)
model = dict(
    data_preprocessor=dict(mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25), padding=2, padding_mode="reflect"),
    backbone=dict(type="CifarMiniNet", widths=(32, 64, 128)),
)
train_dataloader = dict(batch_size=128)
train_cfg = dict(max_epochs=10)
optim_wrapper = dict(optimizer=dict(type="ConvMuon", lr=0.01, weight_decay=0, filter_step=0.08))
param_scheduler = [dict(type="PolyLR", power=1, convert_to_iter_based=True)]
