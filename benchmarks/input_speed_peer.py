"""The peer of input_speed.py: PyTorch's DataLoader with Pillow. It runs as a worker process.

For each line "WORKERS SECONDS" on stdin it prints the images a second that it reached.
"""

import math
import pathlib
import random
import sys
import time

import numpy as np
import torch
from PIL import Image

SIZE = 224
MEAN = torch.tensor([123.675, 116.28, 103.53]).repeat(SIZE)
INVERSE_STD = 1 / torch.tensor([58.395, 57.12, 57.375]).repeat(SIZE)


class Photos(torch.utils.data.Dataset):
    """The same crops and flips as ours, with Pillow's shortcuts: a draft and a fused crop."""

    def __init__(self, folder: str) -> None:
        self.paths = sorted(str(path) for path in pathlib.Path(folder).glob("*/*"))

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(random.choice(self.paths)) as image:
            width, height = image.size
            area = random.uniform(0.35, 1) * width * height
            aspect = math.exp(random.uniform(-1, 1) * math.log(4 / 3))
            w, h = math.sqrt(area * aspect), math.sqrt(area / aspect)
            fit = min(1, width / w, height / h)
            w, h = w * fit, h * fit
            image.draft("RGB", (math.ceil(width * SIZE / w), math.ceil(height * SIZE / h)))
            left, top = random.uniform(0, width - w), random.uniform(0, height - h)
            scale = image.width / width
            box = np.clip(np.array([left, top, left + w, top + h]) * scale, 0, image.size * 2)
            colour = image if image.mode == "RGB" else image.convert("RGB")
            crop = colour.resize((SIZE, SIZE), Image.Resampling.BILINEAR, box=tuple(box))
        if random.random() < 0.5:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(crop)), index % 10


def main() -> None:
    folder, batch_size = sys.argv[1], int(sys.argv[2])
    torch.set_num_threads(1)
    photos = Photos(folder)
    # Workers hand over uint8, and one reused buffer takes the normalised batch.
    out = torch.empty(batch_size * SIZE, SIZE * 3)
    print("ready", flush=True)
    for line in sys.stdin:
        workers, seconds = int(line.split()[0]), float(line.split()[1])
        batches = iter(torch.utils.data.DataLoader(photos, batch_size, num_workers=workers))
        for _ in range(2 * workers + 1):
            next(batches)
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            images, _ = next(batches)
            out.copy_(images.view(out.shape)).sub_(MEAN).mul_(INVERSE_STD)
            count += batch_size
        rate = count / (time.perf_counter() - start)
        del batches
        print(rate, flush=True)


if __name__ == "__main__":
    main()
