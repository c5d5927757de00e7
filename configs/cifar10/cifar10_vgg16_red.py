_base_ = ["../_base_/cifar10_vgg16.py"]

model = dict(
    cls_head=dict(
        type="EvidentialImageHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="REDLoss", kl_weight=0.1),
    )
)
open_set = dict(method="RED", rows={"RED": "voe"})
