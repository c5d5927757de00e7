_base_ = ["../_base_/xclip_b32.py"]

model = dict(cls_head=dict(type="PSLHead"))
open_set = dict(method="PSL", rows={"PSL": "psl"})
