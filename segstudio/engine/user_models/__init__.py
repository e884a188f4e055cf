"""Suggestions from a user's own ONNX model."""

from segstudio.engine.user_models.loading import UserModel, load_user_model

__all__ = ["UserModel", "load_user_model"]
