"""PyTorch: the `torch.compile` backend, `from_torch` and `torch_op`. Only this imports torch."""
