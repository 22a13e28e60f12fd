"""ONNX models: their folders and cards, sessions, levels and tiles."""
