_base_ = ["../_base_/cifar100_mini.py"]

model = dict(
    cls_head=dict(
        type="EvidentialImageHead",
        scorer="voe",
        evidence=dict(function="softplus", prior=1),
        loss_cls=dict(type="FisherEDLLoss", fisher_weight=0.005, kl_weight=0.001),
    )
)
open_set = dict(method="I-EDL", rows={"I-EDL": "voe"})
