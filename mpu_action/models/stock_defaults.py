"""Each head with the defaults of `I3DHead` and of `TSMHead`, under names such as `EvidentialTSMHead`."""

from functools import partialmethod

from mmaction.registry import MODELS

from mpu_action.models.bayesian_head import BayesianHead
from mpu_action.models.evidential_head import EvidentialHead
from mpu_action.models.rpl_head import RPLHead
from mpu_action.models.softmax_head import SoftmaxHead

_DEFAULTS = {
    "I3D": {"dropout_ratio": 0.5},
    "TSM": {"dropout_ratio": 0.8, "init_std": 0.001, "is_shift": True},
}

for _head in (EvidentialHead, SoftmaxHead, BayesianHead, RPLHead):
    for _stock, _defaults in _DEFAULTS.items():
        _name = _head.__name__.replace("Head", f"{_stock}Head")
        _members = {"__init__": partialmethod(_head.__init__, **_defaults), "__module__": __name__}
        globals()[_name] = MODELS.register_module(module=type(_name, (_head,), _members))  # for pickle
