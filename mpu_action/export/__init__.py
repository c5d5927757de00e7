"""`mpu-action export`: a model as ONNX, in lower precision if asked, and calibrated again."""
