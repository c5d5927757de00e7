_base_ = ["../_base_/i3d_mini.py"]

model = dict(cls_head=dict(type="PSLHead"))
open_set = dict(method="PSL", rows={"PSL": "psl"})
