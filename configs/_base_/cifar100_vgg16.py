_base_ = ["cifar10_vgg16.py"]

data = dict(known="cifar100", unknown=["svhn", "cifar10", "gtsrb", "places365", "food101"])
open_set = dict(run=dict(dataset="cifar100"))
