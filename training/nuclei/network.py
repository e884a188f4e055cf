"""A small residual U-Net that maps a plane of bright nuclei to the maps from which instances are decoded."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle, relu

OFFSET_UNIT = 8
"""The pixels in one unit of the last layer's offsets."""


def _create_convolution(input_count: int, output_count: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(input_count, output_count, size, stride, (size - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count))


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _create_convolution(width, width)
        self.second = _create_convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return relu(features + self.second(relu(self.first(features))))


class NucleusNetwork(nn.Module):
    """Has `widths` channels at 1/2, 1/4, 1/8 and 1/16 of the input's size, whose sides must be multiples of 16."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _create_convolution(1, widths[0], 6, 2), nn.ReLU(), _create_convolution(widths[0], widths[0]), nn.ReLU()
        )
        self.encoders = nn.ModuleList(
            nn.Sequential(_create_convolution(fine, coarse, 2, 2), nn.ReLU(), _ResidualBlock(coarse))
            for fine, coarse in pairwise(widths)
        )
        self.projections = nn.ModuleList(_create_convolution(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(_ResidualBlock(width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * 4, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """Return (N, 4, H, W) for `planes` (N, 1, H, W), in which the background is near 0 and nuclei are near 1.

        The maps are the logit of being in a nucleus, the logit of being in its core, and the x and y offsets in pixels
        to its centroid.
        """
        levels = [self.stem(torch.asinh(3 * planes) - 0.5)]
        for encoder in self.encoders:
            levels.append(encoder(levels[-1]))
        features = levels.pop()
        for projection, decoder in zip(reversed(self.projections), reversed(self.decoders), strict=True):
            features = decoder(relu(levels.pop() + interpolate(projection(features), scale_factor=2.0)))
        maps = pixel_shuffle(self.head(features), 2)
        return maps * maps.new_tensor([1, 1, OFFSET_UNIT, OFFSET_UNIT])[:, None, None]
