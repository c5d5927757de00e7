# The CPU-sized X-CLIP. Its frozen image tower sees one view of each clip, so it runs once for all runs.
_base_ = ["xclip_b32.py"]

data = dict(root="data/far")
model = dict(backbone=dict(frozen_stages=12))
frozen_cache = dict(views=1)
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=_base_.test_pipeline))
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
# A checkpoint holds the whole network, half a gigabyte, which takes longer to write than an epoch to train.
default_hooks = dict(checkpoint=dict(interval=10))
