"""Backbones from the checkpoints of `train`, such as I3D and TSM, with their test pipelines."""
