_base_ = ["../_base_/cifar10_mini.py"]

model = dict(cls_head=dict(type="PostNHead", scorer="voe", latent_size=6, flow_depth=6, entropy_weight=1e-5))
# A short run leaves the flows too few steps at the common rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"flows": dict(lr_mult=10)}))
open_set = dict(method="PostN", rows={"PostN": "voe"})
