"""Running ONNX files on OpenVINO or ONNX Runtime. Neither torch nor an mm* package is imported."""

RUNTIMES = ("auto", "openvino", "onnxruntime", "torch")
PRECISIONS = ("float32", "bfloat16", "int8")
