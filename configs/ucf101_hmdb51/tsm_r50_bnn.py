_base_ = ["../_base_/tsm_r50.py"]

model = dict(cls_head=dict(type="BayesianTSMHead", passes=10, kl_weight=1e-6, dropout_ratio=0))
optim_wrapper = dict(paramwise_cfg=None)  # plain SGD, as in DEAR
open_set = dict(method="BNN SVI", rows={"BNN SVI": "bald"})
