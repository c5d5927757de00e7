_base_ = ["../_base_/cifar10_vgg16.py"]

model = dict(cls_head=dict(type="SoftmaxImageHead", scorer="softmax", passes=100))
open_set = dict(method="MC Dropout", rows={"MC Dropout": "softmax"})
