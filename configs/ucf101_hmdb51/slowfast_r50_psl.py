_base_ = ["../_base_/slowfast_r50.py", "../_base_/psl.py"]

model = _base_.psl.model
train_dataloader = _base_.psl.train_dataloader
optim_wrapper = _base_.psl.optim_wrapper
open_set = dict(method="PSL", rows={"PSL": "psl"})
