"""The peer of scaling.py: one host of ResNet-18 under PyTorch's DistributedDataParallel on gloo."""

import argparse
import time

import torch
from torch import distributed, nn
from train_speed_torch import network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leader", required=True, help="host:port")
    parser.add_argument("--rank", type=int, required=True)
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"tcp://{arguments.leader}", world_size=2, rank=arguments.rank
    )
    model = nn.parallel.DistributedDataParallel(
        network("resnet18", 224, 3, 1000).to(memory_format=torch.channels_last),
        gradient_as_bucket_view=True,
        static_graph=True,
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    images = torch.randn(arguments.batch_size, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, [arguments.batch_size])
    for _ in range(arguments.steps):
        began = time.monotonic()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        print(f"{2 * arguments.batch_size / (time.monotonic() - began):.2f} images/s", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
