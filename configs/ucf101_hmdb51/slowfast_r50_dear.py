_base_ = ["../_base_/slowfast_r50.py"]

model = dict(
    cls_head=dict(
        type="EvidentialHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="DEARLoss"),
        debias=dict(loss_weight=0.1, in_channels=2048),  # the slow pathway, as in DEAR
    )
)
open_set = dict(method="DEAR", rows={"DEAR": "voe"})
