_base_ = ["../_base_/cifar10_mini.py"]

model = dict(cls_head=dict(type="NatPNHead", scorer="voe", latent_size=16, flow_depth=8, warm_up_epochs=1))
# In a short run the flow must keep up with the latent space that it measures.
optim_wrapper = dict(
    paramwise_cfg=dict(
        custom_keys={"flows": dict(lr_mult=10), "latent": dict(lr_mult=0.1), "fc_cls": dict(lr_mult=3)}
    )
)
find_unused_parameters = True  # on several GPUs, during the warm-up
open_set = dict(method="NatPN", rows={"NatPN": "voe"})
