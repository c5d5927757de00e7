_base_ = ["../_base_/cifar100_mini.py"]

model = dict(
    cls_head=dict(
        type="EvidentialImageHead",
        scorer="mpu",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="UCELoss"),
    )
)
data = dict(shifts=True)
open_set = dict(method="UCE")
