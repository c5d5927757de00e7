_base_ = ["runtime.py"]

custom_imports = dict(imports=["mpu_action.models", "mpu_action.image"])
channels_last = True
data = dict(
    type="ImageBenchmark",
    root="data/images",
    known="cifar10",
    unknown=["svhn", "cifar100", "gtsrb", "places365", "food101"],
    download=True,
    validation_share=0.05,
    shifts=False,
)
model = dict(
    type="ImageClassifier",
    data_preprocessor=dict(type="ImagePreprocessor", flip=True),
    cls_head=dict(num_classes=None),  # None: as many as the data has
)

# A last batch of one image would upset batch norm.
train_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),
    drop_last=True,
    dataset=dict(),
)
val_dataloader = dict(
    batch_size=128,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="default_collate"),
    dataset=dict(),
)
test_dataloader = val_dataloader
train_cfg = dict(type="EpochBasedTrainLoop", val_interval=2)
val_cfg = dict(type="ValLoop")
val_evaluator = dict(type="AccMetric", metric_options=dict(top_k_accuracy=dict(topk=(1,))))
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(max_keep_ckpts=1, save_best="acc/top1"))
open_set = dict(threshold_from="calibration", run=dict(dataset="cifar10"))
