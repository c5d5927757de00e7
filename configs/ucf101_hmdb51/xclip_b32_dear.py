_base_ = ["../_base_/xclip_b32.py"]

model = dict(
    cls_head=dict(
        type="EvidentialHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        # A new head is mostly wrong at first, and in so short a run EUC would take all its evidence.
        loss_cls=dict(type="DEARLoss", euc_from_epoch=2),
        debias=dict(loss_weight=0.1, spatial_kernel=1),  # the map is one cell wide
    )
)
open_set = dict(method="DEAR", rows={"DEAR": "voe"})
