# PSL's recipe, under one key because MMEngine refuses two bases that set the same one.
psl = dict(
    model=dict(cls_head=dict(type="PSLHead", temperature=0.2, similarity=0.7)),
    # Its rate is for a batch of 128, which 8 GPUs give. It is scaled to any other number.
    train_dataloader=dict(batch_size=16),
    optim_wrapper=dict(
        optimizer=dict(lr=0.01, nesterov=True),
        paramwise_cfg=dict(
            _delete_=True,
            norm_decay_mult=0,
            custom_keys={
                **{f"cls_head.mlp.{layer}.weight": dict(lr_mult=5) for layer in (0, 3)},
                **{f"cls_head.mlp.{layer}.bias": dict(lr_mult=10, decay_mult=0) for layer in (0, 3)},
                "fc_cls": dict(decay_mult=0),
            },
        ),
    ),
)
auto_scale_lr = dict(enable=True, base_batch_size=128)
