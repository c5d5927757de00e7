"""Backbones from the checkpoints of `train`, which are MMAction2 recognizers, with their test pipelines."""
