_base_ = ["../_base_/i3d_r50.py"]

model = dict(
    cls_head=dict(
        type="EvidentialI3DHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="DEARLoss"),
        debias=dict(loss_weight=0.1),
    )
)
open_set = dict(method="DEAR", rows={"DEAR": "voe"})
