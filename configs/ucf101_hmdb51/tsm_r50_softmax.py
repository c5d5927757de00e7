_base_ = ["../_base_/tsm_r50.py"]

model = dict(cls_head=dict(type="SoftmaxTSMHead", passes=10))
# Three baselines share this one cross-entropy model.
open_set = dict(method="SoftMax", rows={"SoftMax": "softmax", "OpenMax": "openmax", "MC Dropout": "bald"})
