_base_ = ["../_base_/i3d_r50.py"]

model = dict(cls_head=dict(type="BayesianI3DHead", passes=10, kl_weight=1e-6, dropout_ratio=0))
open_set = dict(method="BNN SVI", rows={"BNN SVI": "bald"})
