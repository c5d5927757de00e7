"""From a backbone's vector to the outputs that scorers read, in NumPy alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.backbones.parts import Part, clip_norms, constant_like
from mpu_action.scoring.answers import with_dirichlet
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.probabilities import softmax


@dataclass(frozen=True)
class LinearLayer:
    """What `fit` trains: it standardises a vector, limits the length of each part, and gives logits."""

    parts: tuple[Part, ...]
    centre: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)
    weight: np.ndarray  # (K, D)
    bias: np.ndarray  # (K,)
    clips_features: bool = False  # its scorer reads them after `clip_norms`, as version 1's fine-tuned did

    def __post_init__(self) -> None:
        if self.weight.shape[1] != sum(part.width for part in self.parts):
            raise ValueError("the head's parts do not fit its arrays")

    @classmethod
    def restore(cls, record: dict[str, Any], arrays: Arrays) -> "LinearLayer":
        parts = tuple(Part(**each) for each in record["parts"])
        values = (arrays[name] for name in ("centre", "scale", "weight", "bias"))
        return cls(parts, *values, clips_features=record["clips_features"])  # type: ignore[misc, arg-type]

    def record(self) -> dict[str, Any]:
        return {"parts": [asdict(part) for part in self.parts], "clips_features": self.clips_features}

    def arrays(self) -> Arrays:
        return {"centre": self.centre, "scale": self.scale, "weight": self.weight, "bias": self.bias}

    def __call__(self, vectors: Any, xp: Any = np) -> dict[str, Any]:
        """`features` (N, D) and `logits` (N, K) of vectors (N, D). `xp` is `numpy` or `torch`."""
        centre, scale, weight, bias = (constant_like(each, vectors, xp) for each in self.arrays().values())
        points = (vectors - centre) * scale
        clipped = clip_norms(points, self.parts, xp)
        return {"features": clipped if self.clips_features else points, "logits": clipped @ weight.T + bias}


@dataclass(frozen=True)
class Head:
    evidence: Evidence | None
    layer: LinearLayer | None = None  # None where the backbone's network ends in its own head
    scorer_settings: dict[str, Any] = field(default_factory=dict)  # by scorer, for this head's features

    def outputs(self, clips: Sequence[Arrays]) -> Arrays:
        """What a scorer reads for N clips, from what the backbone gave for each."""
        return self.batch_outputs({name: np.stack([clip[name] for clip in clips]) for name in clips[0]})

    def batch_outputs(self, outputs: Arrays) -> Arrays:
        """The same from arrays with a row for each clip."""
        if self.layer is not None:
            outputs = self.layer(outputs["features"])
        if "probabilities" not in outputs:
            outputs["probabilities"] = softmax(outputs["logits"])
        return with_dirichlet(outputs, self.evidence)

    def last_layer_input(self, clip: Arrays) -> np.ndarray:
        """One clip as the last layer sees it, (D,)."""
        features = self.outputs([clip])["features"]
        return (features if self.layer is None else clip_norms(features, self.layer.parts))[0]
