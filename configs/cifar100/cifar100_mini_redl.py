_base_ = ["../_base_/cifar100_mini.py"]

model = dict(
    cls_head=dict(
        type="EvidentialImageHead",
        scorer="voe",
        evidence=dict(function="softplus", prior=0.1),
        loss_cls=dict(type="RelaxedEDLLoss", kl_weight=0.001),
    )
)
open_set = dict(method="R-EDL", rows={"R-EDL": "voe"})
