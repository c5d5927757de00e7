_base_ = ["../_base_/cifar10_vgg16.py"]

model = dict(
    cls_head=dict(
        type="EvidentialImageHead",
        scorer="voe",
        evidence=dict(function="softplus", prior=0.8),
        loss_cls=dict(type="RelaxedEDLLoss", kl_weight=0),
    )
)
open_set = dict(method="Re-EDL", rows={"Re-EDL": "voe"})
