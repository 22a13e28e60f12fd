"""ONNX models: the models folder, devices, levels and tiles."""
