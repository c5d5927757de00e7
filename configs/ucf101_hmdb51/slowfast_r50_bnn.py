_base_ = ["../_base_/slowfast_r50.py"]

model = dict(cls_head=dict(type="BayesianHead", passes=10, kl_weight=1e-6, dropout_ratio=0))
open_set = dict(method="BNN SVI", rows={"BNN SVI": "bald"})
