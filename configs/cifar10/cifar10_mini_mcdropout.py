_base_ = ["../_base_/cifar10_mini.py"]

model = dict(cls_head=dict(type="SoftmaxImageHead", scorer="softmax", passes=100, dropout_ratio=0.2))
open_set = dict(method="MC Dropout", rows={"MC Dropout": "softmax"})
