_base_ = ["../_base_/cifar10_mini.py"]

# The encoder's layers gather each class in the latent space, and the flow needs depth to follow ten clusters.
model = dict(
    cls_head=dict(
        type="NatPNHead", scorer="voe", encoder=(128, 64), latent_size=16, flow_depth=32, warm_up_epochs=1
    )
)
# A short run leaves the flow too few steps at the common rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"flows": dict(lr_mult=10)}))
find_unused_parameters = True  # on several GPUs, during the warm-up
open_set = dict(method="NatPN", rows={"NatPN": "voe"})
