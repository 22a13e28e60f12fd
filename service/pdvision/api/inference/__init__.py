"""The Open Inference Protocol under `/v2`, which Triton's and KServe's clients speak. Each task is a model."""

from pdvision.api.inference.routes import add_inference_protocol

__all__ = ["add_inference_protocol"]
