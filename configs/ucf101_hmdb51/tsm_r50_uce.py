_base_ = ["../_base_/tsm_r50.py"]

model = dict(
    cls_head=dict(
        type="EvidentialTSMHead",
        scorer="mpu",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="UCELoss"),
    )
)
open_set = dict(method="UCE")
