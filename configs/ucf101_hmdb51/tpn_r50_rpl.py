_base_ = ["../_base_/tpn_r50.py"]

model = dict(cls_head=dict(type="RPLHead", radius_weight=0.1))
open_set = dict(method="RPL", rows={"RPL": "softmax"})
