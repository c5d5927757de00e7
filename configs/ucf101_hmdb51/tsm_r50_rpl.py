_base_ = ["../_base_/tsm_r50.py"]

model = dict(cls_head=dict(type="RPLTSMHead", radius_weight=0.1))
open_set = dict(method="RPL", rows={"RPL": "softmax"})
