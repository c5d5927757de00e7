_base_ = ["../_base_/i3d_r50.py"]

model = dict(
    cls_head=dict(
        type="EvidentialI3DHead",
        scorer="mpu",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="UCELoss"),
    )
)
open_set = dict(method="UCE")
