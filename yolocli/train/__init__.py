"""Training, on PyTorch. Only `yolocli train` imports this package."""
