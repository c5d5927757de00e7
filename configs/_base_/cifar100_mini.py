_base_ = ["cifar10_mini.py"]

data = dict(known="cifar100", unknown=["svhn", "cifar10", "gtsrb", "places365", "food101"])
open_set = dict(run=dict(dataset="cifar100"))
train_cfg = dict(max_epochs=16)
