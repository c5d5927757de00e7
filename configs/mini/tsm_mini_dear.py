_base_ = ["../_base_/tsm_mini.py"]

model = dict(
    cls_head=dict(
        type="EvidentialTSMHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        # A new head on ImageNet features is mostly wrong at first, and EUC would take all its evidence.
        loss_cls=dict(type="DEARLoss", euc_from_epoch=2),
        debias=dict(loss_weight=0.1),
    )
)
open_set = dict(method="DEAR", rows={"DEAR": "voe"})
