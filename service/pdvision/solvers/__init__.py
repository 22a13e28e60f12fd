"""Arrays in, solution and bound out. Nothing here knows of files, HTTP or ONNX."""
