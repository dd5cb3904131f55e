"""Counts the tokens in a module's input, from the shape of a tensor and never from its values."""

from __future__ import annotations

from collections import UserDict
from typing import Any

import torch

from .library import NONE

# Under torch.jit.trace, a size is a tensor that warns when it is used. PyTorch is removing TorchScript.
_is_jit_tracing = getattr(torch._C, "_get_tracing_state", bool)


def _first_tensor(inputs: object, depth: int) -> torch.Tensor | None:
    # A subclass may be a fake tensor, whose sizes a compiler would take us to depend on.
    if type(inputs) is torch.Tensor:
        return inputs
    if depth and isinstance(inputs, (dict, UserDict)):
        inputs = [inputs["input_ids"]] if "input_ids" in inputs else list(inputs.values())
    if depth and isinstance(inputs, (tuple, list)):
        for item in inputs[:4]:
            if (tensor := _first_tensor(item, depth - 1)) is not None:
                return tensor
    return None


def count(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> int:
    """An integer is a token, and so is a row of features. Images, losses and evaluations have none."""
    state = vars(module)
    trains = (state.get("_modules") or state.get("_parameters")) and torch.is_grad_enabled()
    if not trains or _is_jit_tracing():
        return NONE
    is_plain = arguments and type(arguments[0]) is torch.Tensor
    tensor = arguments[0] if is_plain else _first_tensor(arguments or keywords, 2)
    if tensor is None or tensor.is_nested or not 1 <= len(shape := tensor.shape) <= 3:
        return NONE
    if not tensor.is_floating_point():
        return int(shape.numel())
    return int(shape.numel() // (shape[-1] or 1)) if len(shape) > 1 else NONE
