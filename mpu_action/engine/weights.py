"""Putting weights into a model strictly. MMEngine carries on with random ones where they do not match."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from mpu_action.engine.checkpoints import Checkpoint, read_checkpoint
from mpu_action.errors import InputError, some

TIMM_PREFIX = "timm:"
_BACKBONE = "backbone."
# These play no part in a prediction: DEAR's debiasing branches, ours, a loss's weights, TPN's second head.
TRAINING_ONLY = ("debias_head.", "cls_head.debias.", "cls_head.loss_cls.", "neck.aux_head.")
# Layers after the backbone that do not depend on the classes: a neck, and X3D's hidden layer.
_FOR_ANY_CLASSES = ("neck.", "cls_head.fc1.")
_PREPROCESSOR = "data_preprocessor."
# Our names for the weights of stock X3D's last layer, and of DEAR's RPL and BNN heads.
_OUR_NAMES = {
    "cls_head.fc2.weight": "cls_head.fc_cls.weight",
    "cls_head.fc2.bias": "cls_head.fc_cls.bias",
    "cls_head.fc_centers.weight": "cls_head.fc_cls.weight",
    "cls_head.loss_cls.radius": "cls_head.radius",
    "cls_head.bnn_cls.bnn_layer.weight_mu": "cls_head.fc_cls.weight",
    "cls_head.bnn_cls.bnn_layer.bias_mu": "cls_head.fc_cls.bias",
    "cls_head.bnn_cls.bnn_layer.weight_rho": "cls_head.fc_cls.weight_rho",
    "cls_head.bnn_cls.bnn_layer.bias_rho": "cls_head.fc_cls.bias_rho",
}

Weights = Mapping[str, Tensor]


def load_for_testing(model: nn.Module, checkpoint: Checkpoint) -> None:
    """Load a checkpoint, in which every weight that a prediction uses must match the model's."""
    wanted, given = (
        {key: value for key, value in weights.items() if not key.startswith(TRAINING_ONLY)}
        for weights in (model.state_dict(), weights_for(model, checkpoint))
    )
    _require_same_preprocessing(model, checkpoint)
    _require_match(wanted, given, f"{checkpoint.source} does not fit the config's model")
    model.load_state_dict(given, strict=False)


def load_for_fine_tuning(
    model: nn.Module, source: str, class_names: tuple[str, ...] | None, checkpoint: Checkpoint | None = None
) -> str:
    """Load the whole backbone, and the head where it is for the same classes. Returns what was loaded.

    `source` is a path, a URL, or "timm:NAME" for an ImageNet ResNet. Pass `checkpoint` if it is already read.
    """
    state = model.state_dict()
    backbone = {key: value for key, value in state.items() if key.startswith(_BACKBONE)}
    head = {key: value for key, value in state.items() if key not in backbone}
    if source.startswith(TIMM_PREFIX):
        given = _from_image_resnet(_timm_weights(source.removeprefix(TIMM_PREFIX)), backbone)
        same_classes = False
    else:
        checkpoint = checkpoint or read_checkpoint(source)
        given, same_classes = weights_for(model, checkpoint), checkpoint.fits_classes(class_names)
        if "conv1.weight" in given and f"{_BACKBONE}conv1.weight" not in backbone:
            given = _from_image_resnet(given, backbone)

    loaded = {key: value for key, value in given.items() if key.startswith(_BACKBONE)}
    _require_match(backbone, loaded, f"the backbone in {source} does not fit the config's")
    summary = f"Loaded the backbone ({len(loaded)} tensors) from {source}"
    matching = {key: given[key] for key in head if key in given and given[key].shape == head[key].shape}
    if same_classes and all(key in matching or key.startswith(TRAINING_ONLY) for key in head):
        loaded |= matching
        summary += ", and its head"
    else:
        kept = [key for key in matching if key.startswith(_FOR_ANY_CLASSES) and "aux_head.fc." not in key]
        loaded |= {key: matching[key] for key in kept}
        summary += f", with {len(kept)} tensors that follow it" * bool(kept) + "; the head is new"
    model.load_state_dict(loaded, strict=False)
    unused = sorted({".".join(key.split(".")[:2]) for key in given if key not in loaded})
    return f"{summary}. Not used: {some(unused)}." if unused else f"{summary}."


def weights_for(model: nn.Module, checkpoint: Checkpoint) -> dict[str, Tensor]:
    """A checkpoint's weights under the model's names, less the preprocessor's constants that some store."""
    own = model.state_dict()
    return {
        key if key in own or _OUR_NAMES.get(key) not in own else _OUR_NAMES[key]: value
        for key, value in checkpoint.weights.items()
        if key in own or not key.startswith(_PREPROCESSOR)
    }


def _require_same_preprocessing(model: nn.Module, checkpoint: Checkpoint) -> None:
    for key, value in model.named_buffers():
        if key.startswith(_PREPROCESSOR) and key in checkpoint.weights:
            ours, theirs = (each.flatten().float().cpu() for each in (value, checkpoint.weights[key]))
            if ours.shape != theirs.shape or not ours.allclose(theirs, rtol=1e-3):
                stored = [round(each, 3) for each in theirs.tolist()]
                raise InputError(f"{checkpoint.source} normalises pixels otherwise: set model.{key}={stored}")


def _require_match(wanted: Weights, given: Weights, failure: str) -> None:
    missing = [key for key in wanted if key not in given and not key.endswith("num_batches_tracked")]
    reshaped = [
        f"{key} is {tuple(given[key].shape)}, not {tuple(value.shape)}"
        for key, value in wanted.items()
        if key in given and given[key].shape != value.shape
    ]
    extra = [key for key in given if key not in wanted]
    faults = {"it lacks": missing, "shapes differ:": reshaped, "the model has no": extra}
    if found := [f"{kind} {some(keys)}" for kind, keys in faults.items() if keys]:
        raise InputError(f"{failure}: {'; '.join(found)}")


def _timm_weights(name: str) -> Weights:
    import timm

    try:
        return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot get timm's weights for {name}: {cause}") from None


def _from_image_resnet(weights: Weights, backbone: Weights) -> dict[str, Tensor]:
    """timm's and torchvision's ResNet names as MMAction2's, with kernels inflated where the model is 3-D."""
    converted = {}
    for key, value in weights.items():
        if key.startswith("fc."):
            continue
        key = re.sub(r"\bconv(\d)\.", r"conv\1.conv.", key)
        key = re.sub(r"\bbn(\d)\.", r"conv\1.bn.", key)
        key = _BACKBONE + key.replace("downsample.0.", "downsample.conv.")
        key = key.replace("downsample.1.", "downsample.bn.")
        if (shifted := key.replace(".conv.weight", ".conv.net.weight")) in backbone:  # TSM wraps these
            key = shifted
        if key in backbone and value.ndim == 4 and backbone[key].ndim == 5:
            steps = backbone[key].shape[2]  # dividing by it makes a still video give the image's output
            value = value[:, :, None].repeat(1, 1, steps, 1, 1) / steps
        converted[key] = value
    return converted
