"""Hugging Face's video models with a few channels and random weights, saved as their makers save them."""

import torch
import transformers

_LAYERS = dict(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
_SHAPE = dict(_LAYERS, intermediate_size=32, image_size=32)
_SIZES = dict(size={"shortest_edge": 36}, crop_size={"height": 32, "width": 32})
_MIT = dict(mit_hidden_size=24, mit_intermediate_size=32, mit_num_attention_heads=2)
_XCLIP = dict(
    vision_config=dict(_SHAPE, **_MIT, patch_size=16, num_frames=8),
    text_config=dict(_LAYERS, intermediate_size=32, vocab_size=50, bos_token_id=0, eos_token_id=2),
    projection_dim=24,
    prompt_num_attention_heads=2,
)
_VJEPA2 = dict(
    _LAYERS,
    crop_size=32,
    frames_per_clip=4,
    pred_hidden_size=24,
    pred_num_attention_heads=2,
    pred_num_hidden_layers=1,
)
# The model's class, its config, its processor's class and that one's settings.
MODELS = {
    "xclip": ("XCLIPModel", _XCLIP, "VideoMAE", dict(_SIZES, image_mean=[0.4, 0.5, 0.3])),
    "videomae": ("VideoMAEForVideoClassification", dict(_SHAPE, num_frames=6), "VideoMAE", _SIZES),
    "timesformer": ("TimesformerForVideoClassification", dict(_SHAPE, num_frames=3), "Timesformer", _SIZES),
    "vivit": ("VivitForVideoClassification", dict(_SHAPE, num_frames=10), "Vivit", _SIZES),
    "vjepa2": ("VJEPA2Model", _VJEPA2, "VJEPA2", dict(crop_size=32)),
}


def save_tiny_model(model_type, folder):
    """Returns the model and its processor."""
    class_name, config, processor_name, settings = MODELS[model_type]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**config)).eval()
    processor = getattr(transformers, f"{processor_name}VideoProcessor")(**settings)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
