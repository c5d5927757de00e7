# Fine-tunes a model from `mpu-action fit`: pass it with --load-from. Its last layers and its head learn.
# The scorer and its settings are that model's, unless `model.cls_head.scorer` is set.
_base_ = ["_base_/runtime.py"]

custom_imports = dict(imports=["mpu_action.model.fine_tuning", "mpu_action.datasets"])
model = dict(
    type="FrameRecognizer",
    backbone=dict(type="FrameBackbone", frozen_share=0.83),  # all but 2 of DINOv2-small's 12 blocks
    cls_head=dict(type="EvidentialFrameHead", num_classes=None, evidence=dict(clamp=None)),
)
data = dict(type="PreparedVideos", skip_unreadable=False)
# The head fits its training clips so closely that a threshold from them would reject most new clips.
open_set = dict(method="UCE", threshold_from="calibration")

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=3, val_interval=1)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-5, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={"fc_cls": dict(lr_mult=300)}),
)
param_scheduler = [dict(type="CosineAnnealingLR", convert_to_iter_based=True)]

train_pipeline = [dict(type="OpenVideo"), dict(type="ReadNetworkInputs", augment=True)]
test_pipeline = [dict(type="OpenVideo"), dict(type="ReadNetworkInputs")]
train_dataloader = dict(
    batch_size=8, sampler=dict(type="DefaultSampler", shuffle=True), dataset=dict(pipeline=train_pipeline)
)
val_dataloader = dict(
    batch_size=8, sampler=dict(type="DefaultSampler", shuffle=False), dataset=dict(pipeline=test_pipeline)
)
test_dataloader = dict(batch_size=8, dataset=dict(pipeline=test_pipeline))
val_cfg = dict(type="ValLoop")
val_evaluator = dict(type="AccMetric", metric_options=dict(top_k_accuracy=dict(topk=(1,))))
