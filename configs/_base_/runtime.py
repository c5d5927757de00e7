custom_imports = dict(imports=["mpu_action.models", "mpu_action.datasets"])
default_scope = "mmaction"
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, ignore_last=False),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
)
# DEAR's rule: the threshold accepts 95% of the training videos.
open_set = dict(threshold_from="train", keep=0.95)
