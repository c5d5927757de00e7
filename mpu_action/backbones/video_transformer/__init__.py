"""Hugging Face's video models as backbones: X-CLIP, VideoMAE, TimeSformer, ViViT and V-JEPA 2."""
