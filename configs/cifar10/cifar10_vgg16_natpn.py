_base_ = ["../_base_/cifar10_vgg16.py"]

model = dict(cls_head=dict(type="NatPNHead", scorer="voe", latent_size=16, flow_depth=8, warm_up_epochs=3))
optim_wrapper = dict(optimizer=dict(lr=2.5e-4))
find_unused_parameters = True  # on several GPUs, during the warm-up
open_set = dict(method="NatPN", rows={"NatPN": "voe"})
