"""X-CLIP's video tower (Ni et al., ECCV 2022) as a backbone for `Recognizer3D`."""

from typing import Any

from mmaction.registry import MODELS
from torch import Tensor, nn

from mpu_action.models.frozen_layers import FrozenLayers


@MODELS.register_module()
class XCLIP(FrozenLayers, nn.Module):
    """From views (N, 3, T, H, W) to a map (N, D, T, 1, 1), whose mean is X-CLIP's video embedding.

    `frozen_stages` freezes the embeddings and that many transformer layers, or nothing at -1. Other
    arguments are the numbers in `transformers.XCLIPVisionConfig`, which default to base-patch32's.
    """

    def __init__(self, frozen_stages: int = -1, **architecture: float) -> None:
        from transformers import XCLIPVisionConfig, XCLIPVisionModel
        from transformers.models.x_clip.modeling_x_clip import XCLIPMultiframeIntegrationTransformer

        super().__init__()
        settings: dict[str, Any] = XCLIPVisionConfig().to_dict()
        for name, value in architecture.items():  # text could name code for `transformers` to fetch
            if not (isinstance(value, int | float) and isinstance(settings.get(name), int | float)):
                raise ValueError(f"XCLIP has no numeric setting {name!r}")
        config = XCLIPVisionConfig(**architecture)  # type: ignore[arg-type]
        if not -1 <= frozen_stages <= config.num_hidden_layers:
            raise ValueError(f"XCLIP's frozen_stages must be from -1 to {config.num_hidden_layers}")
        self.frozen_stages, self.frames = frozen_stages, config.num_frames
        self.vision_model: Any = XCLIPVisionModel(config)
        self.visual_projection = nn.Linear(config.hidden_size, config.mit_hidden_size, bias=False)
        sizes = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
        over_time = config.to_dict() | {name: getattr(config, f"mit_{name}") for name in sizes}
        over_time["attn_implementation"] = "sdpa"
        self.mit = XCLIPMultiframeIntegrationTransformer(XCLIPVisionConfig(**over_time))
        nn.init.normal_(self.mit.position_embedding, std=config.initializer_range)
        for module in self.frozen_modules():
            module.requires_grad_(False)

    def frozen_modules(self) -> list[nn.Module]:
        tower = self.vision_model
        stem = [tower.embeddings, tower.pre_layernorm]
        return [] if self.frozen_stages < 0 else [*stem, *tower.encoder.layers[: self.frozen_stages]]

    def train(self, mode: bool = True) -> "XCLIP":
        super().train(mode)
        for module in self.frozen_modules():
            module.eval()
        return self

    def forward_frozen(self, pixels: Tensor) -> Tensor:
        """Tokens as (N, C, T, tokens, 1). After the last layer, only the class token is of use."""
        if pixels.shape[2] != self.frames:
            raise RuntimeError(f"XCLIP takes {self.frames} frames a view, not {pixels.shape[2]}")
        tower = self.vision_model
        tokens = tower.pre_layernorm(tower.embeddings(pixels.transpose(1, 2).flatten(0, 1)))
        for layer in tower.encoder.layers[: max(self.frozen_stages, 0)]:
            tokens = layer(tokens, None)
        if self.frozen_stages == len(tower.encoder.layers):
            tokens = tokens[:, :1]
        return tokens.unflatten(0, (-1, self.frames)).permute(0, 3, 1, 2)[..., None]

    def forward_trained(self, activations: Tensor) -> Tensor:
        tower, tokens = self.vision_model, activations[..., 0].permute(0, 2, 3, 1).flatten(0, 1)
        for layer in tower.encoder.layers[max(self.frozen_stages, 0) :]:
            tokens = layer(tokens, None)
        frames = self.visual_projection(tower.post_layernorm(tokens[:, 0])).unflatten(0, (-1, self.frames))
        return self.mit(frames).last_hidden_state.transpose(1, 2)[..., None, None]
