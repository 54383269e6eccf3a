"""Pretrained networks: their checkpoints, their export to ONNX, and running them."""
