_base_ = ["../_base_/tsm_r50.py"]

model = dict(
    cls_head=dict(
        type="EvidentialTSMHead",
        scorer="voe",
        evidence=dict(function="exp", clamp=10),
        loss_cls=dict(type="DEARLoss"),
        debias=dict(loss_weight=0.1),
    )
)
# As in DEAR, `fc_lr5` goes by position, and so falls on the last debiasing layer and not on the classifier.
optim_wrapper = dict(constructor="TSMOptimWrapperConstructor", paramwise_cfg=dict(_delete_=True, fc_lr5=True))
open_set = dict(method="DEAR", rows={"DEAR": "voe"})
