_base_ = ["../_base_/tsm_r50.py"]

model = dict(cls_head=dict(type="RPLTSMHead", radius_weight=0.1))
optim_wrapper = dict(paramwise_cfg=None)  # plain SGD, as in DEAR
open_set = dict(method="RPL", rows={"RPL": "softmax"})
