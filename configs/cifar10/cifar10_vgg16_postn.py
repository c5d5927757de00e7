_base_ = ["../_base_/cifar10_vgg16.py"]

model = dict(cls_head=dict(type="PostNHead", scorer="voe", latent_size=6, flow_depth=6, entropy_weight=1e-5))
optim_wrapper = dict(optimizer=dict(lr=2.5e-4))
open_set = dict(method="PostN", rows={"PostN": "voe"})
