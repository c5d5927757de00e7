_base_ = ["runtime.py"]

model = dict(
    data_preprocessor=dict(
        type="ActionDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    cls_head=dict(num_classes=None, dropout_ratio=0.5),  # None: as many as the data has
)
channels_last = True
data = dict(type="PreparedVideos", skip_unreadable=False)
train_dataloader = dict(batch_size=8, sampler=dict(type="DefaultSampler", shuffle=True))
# Validation runs on the held-out list, where the data has one, and never on test videos.
val_dataloader = dict(sampler=dict(type="DefaultSampler", shuffle=False))
val_cfg = dict(type="ValLoop")
val_evaluator = dict(type="AccMetric", metric_options=dict(top_k_accuracy=dict(topk=(1,))))
