"""Evidence and losses as plain torch functions."""

from mpu_action.evidential.evidence import alpha_of, evidence_of, log_alpha_of
from mpu_action.evidential.uce import uce_loss
from mpu_action.scoring.evidence import Evidence

__all__ = ["Evidence", "alpha_of", "evidence_of", "log_alpha_of", "uce_loss"]
