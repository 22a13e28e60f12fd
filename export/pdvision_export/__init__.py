"""Checkpoint to ONNX. The public interface is the `pdvision-export` command."""
