"""Parts of MMAction2's own configs that fail with our heads or today's NumPy, replaced under their names."""

import warnings
from typing import Any

import cv2
import numpy as np
from mmaction.datasets import transforms
from mmaction.engine import optimizers
from mmaction.registry import OPTIM_WRAPPER_CONSTRUCTORS, TRANSFORMS
from torch import nn

from mpu_action.models.bayesian_head import BayesianHead
from mpu_action.models.psl_head import PSLHead
from mpu_action.models.rpl_head import RPLHead

warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")  # from VideoSwin


@OPTIM_WRAPPER_CONSTRUCTORS.register_module(force=True)
class TSMOptimWrapperConstructor(optimizers.TSMOptimWrapperConstructor):
    """MMAction2's finds the classifier by position: on these heads it would crash, or leave weights out."""

    def add_params(self, params: list[dict[str, Any]], model: Any, **kwargs: Any) -> None:
        head = getattr(model, "cls_head", None)
        if not isinstance(head, BayesianHead | RPLHead | PSLHead):
            super().add_params(params, model, **kwargs)
            return
        stand_in = nn.Linear(1, 1, device="meta")
        super().add_params(params, nn.ModuleList([*(m for m in model.children() if m is not head), stand_in]))
        for group in params:
            group["params"] = [each for each in group["params"] if not each.is_meta]
        for name, parameter in head.named_parameters():
            factor = 5 if self.paramwise_cfg["fc_lr5"] and name.startswith("fc_cls.") else 1
            factor, decay = (2 * factor, 0) if "bias" in name else (factor, self.base_wd)
            params.append({"params": [parameter], "lr": factor * self.base_lr, "weight_decay": decay})


@TRANSFORMS.register_module(force=True)
class ColorJitter(transforms.ColorJitter):
    """MMAction2's adds a negative number to unsigned hues, which NumPy 2 refuses."""

    @staticmethod
    def adjust_hue(img: np.ndarray, factor: float) -> np.ndarray:
        hsv = cv2.cvtColor(np.clip(img, 0, 255).astype(np.uint8), cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0].astype(int) + int(factor * 255)) % 180
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).astype(np.float32)
