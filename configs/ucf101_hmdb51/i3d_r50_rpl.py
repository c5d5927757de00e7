_base_ = ["../_base_/i3d_r50.py"]

model = dict(cls_head=dict(type="RPLI3DHead", radius_weight=0.1))
open_set = dict(method="RPL", rows={"RPL": "softmax"})
