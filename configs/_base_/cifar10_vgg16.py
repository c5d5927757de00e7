_base_ = ["cifar10_full.py"]

model = dict(backbone=dict(type="CifarVGG16"), cls_head=dict(hidden=(512, 512), dropout_ratio=0.5))
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
