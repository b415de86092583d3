"""The PyTorch peer of train_speed.py: channels-last, fused SGD, autocast for bfloat16."""

from collections.abc import Callable

import torch
from torch import nn
from train_speed import Case

DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3), "se_resnext50": (3, 4, 6, 3)}


def conv_norm(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(
            nn.Linear(channels, channels // 16),
            nn.ReLU(inplace=True),
            nn.Linear(channels // 16, channels),
            nn.Sigmoid(),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features * self.gates(features.mean((2, 3)))[:, :, None, None]


class Block(nn.Module):
    def __init__(self, model: str, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        if model == "resnet18":
            self.outputs = width
            branch = [*conv_norm(inputs, width, 3, stride), relu, *conv_norm(width, width, 3)]
        else:
            self.outputs = 4 * width
            inner, groups = (width, 1) if model == "resnet50" else (2 * width, 32)
            branch = [*conv_norm(inputs, inner, 1), relu]
            branch += [*conv_norm(inner, inner, 3, stride, groups), relu]
            branch += conv_norm(inner, self.outputs, 1)
            if groups > 1:
                branch.append(SqueezeExcite(self.outputs))
        self.branch = nn.Sequential(*branch)
        projects = stride > 1 or inputs != self.outputs
        self.shortcut = nn.Sequential(*conv_norm(inputs, self.outputs, 1, stride) * projects)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.branch(features).add_(self.shortcut(features)).relu_()


def network(model: str, image_size: int, channels: int, num_classes: int) -> nn.Module:
    large = image_size > 64
    parts = [*conv_norm(channels, 64, 7 if large else 3, 2), nn.ReLU(inplace=True)]
    if large:
        parts.append(nn.MaxPool2d(3, 2, 1))
    width = 64
    for stage, depth in enumerate(DEPTHS[model]):
        for block in range(depth):
            parts.append(Block(model, width, 64 << stage, 2 if stage and not block else 1))
            width = parts[-1].outputs
    dropout = [nn.Dropout(0.2)] if model == "se_resnext50" else []
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), *dropout, nn.Linear(width, num_classes)]
    return nn.Sequential(*parts, *head)


def train(case: Case, step_done: Callable[[], None]) -> None:
    """Trains until the process is ended."""
    net = network(case.model, case.image_size, case.channels, case.num_classes)
    net = net.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    images = torch.randn(case.batch, case.channels, case.image_size, case.image_size)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(case.num_classes, (case.batch,))
    while True:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=case.precision == "bfloat16"):
            loss = nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        optimizer.step()
        step_done()
