"""Train the nucleus network for a given time: python -m training.nuclei.train IMAGES OUTPUT.pt --minutes 60."""

import argparse
import math
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.nuclei.network import NucleusNetwork
from training.nuclei.samples import SampleStream
from training.nuclei.scenes import load_scenes

_WARM_UP_FRACTION, _DECAY_FRACTION = 0.02, 0.6
_STEPS_PER_CHECKPOINT = 500


def compute_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """Return the loss of the network's `maps` for the `targets` of `compute_targets`."""
    is_inside, radii = targets[:, :1], targets[:, 4:].clamp(min=3)
    # Every nucleus counts in the score, so the pixels of a small one weigh more.
    weights = torch.where(is_inside > 0, (10 / radii).clamp(0.6, 2.5), 1)
    mask_loss = binary_cross_entropy_with_logits(maps[:, :2], targets[:, :2], weights)
    offset_errors = smooth_l1_loss(maps[:, 2:] / radii, targets[:, 2:4] / radii, reduction="none", beta=0.1)
    return 2 * mask_loss + 4 * (offset_errors * is_inside * weights).mean()


def train_network(arguments: argparse.Namespace) -> None:
    """Train a network, and repeatedly write the moving average of its weights to `arguments.output`."""
    torch.manual_seed(arguments.seed)
    torch.backends.cudnn.benchmark = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = NucleusNetwork(arguments.widths).to(device, memory_format=torch.channels_last)
    if arguments.start:
        network.load_state_dict(torch.load(arguments.start, device))
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    stream = SampleStream(load_scenes(arguments.images), arguments.crop_size, arguments.seed)
    batches = torch.utils.data.DataLoader(
        stream, arguments.batch_size, num_workers=arguments.workers, pin_memory=device == "cuda"
    )
    start_time, losses = time.monotonic(), []
    for step, batch in enumerate(batches, 1):
        progress = (time.monotonic() - start_time) / (60 * arguments.minutes)
        rate = min(progress / _WARM_UP_FRACTION + 0.01, 1, max(1 - progress, 0) / _DECAY_FRACTION)
        optimizer.param_groups[0]["lr"] = arguments.learning_rate * rate
        planes, targets = (tensor.to(device, non_blocking=True) for tensor in batch)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            maps = network(planes.contiguous(memory_format=torch.channels_last))
        loss = compute_loss(maps.float(), targets)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimizer.step()
        average.update_parameters(network)
        losses.append(loss.detach())
        if step % _STEPS_PER_CHECKPOINT == 0 or progress >= 1:
            torch.save(average.module.state_dict(), arguments.output)
            print(f"step {step}, {progress:.0%}: loss {math.fsum(losses) / len(losses):.4f}", flush=True)
            losses.clear()
        if progress >= 1:
            return


def parse_arguments() -> argparse.Namespace:
    """Return the command line's arguments."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a directory of MODALITY_ID.png and MODALITY_ID_labels.png")
    parser.add_argument("output", type=Path, help="the checkpoint to write")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--start", type=Path, help="a checkpoint to continue from")
    parser.add_argument("--widths", type=int, nargs=4, default=[16, 32, 48, 64])
    parser.add_argument("--crop-size", type=int, default=96)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--learning-rate", type=float, default=4e-3)
    parser.add_argument("--workers", type=int, default=0, help="the number of processes that create samples")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


if __name__ == "__main__":
    train_network(parse_arguments())
