"""Fit the position basis and the scorers, and write them to `resources`: python -m training.suggestion.train."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, dropout

from segstudio.core.arrays import Array
from segstudio.engine.suggestion.learning import find_survivors
from segstudio.engine.suggestion.position_basis import get_basis_path
from segstudio.engine.suggestion.scorer import Scorer, compute_targets, fit_logistic, get_scorer_path
from training.suggestion.episodes import Episode, generate_few_shot_episodes, generate_same_image_episodes
from training.suggestion.position_basis import fit_position_basis

_MEMBER_COUNT, _HIDDEN_COUNT = 8, 24
"""The network is the mean of this many independent ones, each with this many hidden units."""
_STEP_COUNT, _BATCH_SIZE = 1200, 256
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 0.01, 0.3, 0.1
_LINEAR_PENALTY = 20
_FOLD_COUNT = 3


def fit_scorer(episodes: Sequence[Episode], other_episodes: Sequence[Episode]) -> Scorer:
    """Return an uncalibrated network for `episodes`.

    If those are few, pass `other_episodes` of a related task. The network then sees both, and is averaged with a linear
    model of `episodes` alone.
    """
    network = fit_network([*episodes, *other_episodes])
    if not other_episodes:
        return network
    inputs = network.standardize_cues(np.concatenate([episode.candidates.cues for episode in episodes]))
    targets = compute_targets(np.concatenate([episode.candidates.true_ious for episode in episodes]))
    linear = fit_logistic(inputs, targets, np.zeros(len(inputs)), _LINEAR_PENALTY)
    halved = {name: network.weights[name] / 2 for name in ("output", "output.bias")}
    return replace(network, weights=network.weights | halved | {"linear": linear / 2})


def fit_network(episodes: Sequence[Episode]) -> Scorer:
    """Return a scorer without a linear term for the candidates of `episodes`. Crowded episodes are sampled less."""
    torch.manual_seed(0)
    cues = np.concatenate([episode.candidates.cues for episode in episodes])
    targets = compute_targets(np.concatenate([episode.candidates.true_ious for episode in episodes]))
    counts = np.array([len(episode.candidates.cues) for episode in episodes])
    sample_weights = torch.tensor(np.repeat(1 / np.sqrt(counts + 20), counts))
    mean, scale = cues.mean(axis=0), cues.std(axis=0) + 1e-3
    inputs, labels = torch.tensor(((cues - mean) / scale).clip(-4, 4)), torch.tensor(targets, dtype=torch.float32)
    shapes = (cues.shape[1], _HIDDEN_COUNT), (1, _HIDDEN_COUNT), (_HIDDEN_COUNT, 1), (1, 1)
    parameters = [(0.1 * torch.randn(_MEMBER_COUNT, *shape)).requires_grad_() for shape in shapes]
    hidden, hidden_bias, output, output_bias = parameters
    optimizer = torch.optim.AdamW(parameters, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEP_COUNT)
    batches = torch.multinomial(sample_weights, _STEP_COUNT * _MEMBER_COUNT * _BATCH_SIZE, replacement=True)
    for batch in batches.view(_STEP_COUNT, _MEMBER_COUNT, _BATCH_SIZE):
        logits = (dropout(inputs[batch], _DROPOUT) @ hidden + hidden_bias).relu() @ output + output_bias
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits[..., 0], labels[batch]).backward()
        optimizer.step()
        schedule.step()
    merged = {
        "hidden": hidden.permute(1, 0, 2).flatten(1),
        "hidden.bias": hidden_bias.flatten(),
        "output": output.flatten() / _MEMBER_COUNT,
        "output.bias": output_bias.mean(),
    }
    weights = {name: tensor.detach().numpy() for name, tensor in merged.items()}
    return Scorer({"mean": mean, "scale": scale, "linear": np.zeros(len(mean) + 1), **weights}, np.array([1.0, 0.0]))


def fit_calibration(episodes: Sequence[Episode], other_episodes: Sequence[Episode]) -> Array:
    """Return the slope and offset that make logits log-odds of being right, on images that a scorer has not seen."""
    survivors = []
    for fold in range(_FOLD_COUNT):
        scorer = fit_scorer(
            *([item for item in group if _get_fold(item) != fold] for group in (episodes, other_episodes))
        )
        survivors += [
            find_survivors(item.truth, item.candidates, scorer.compute_logits(item.candidates.cues), item.examples)
            for item in episodes
            if _get_fold(item) == fold
        ]
    logits, is_right = map(np.concatenate, zip(*survivors, strict=True))
    return fit_logistic(np.column_stack([logits, np.ones(len(logits))]), is_right, np.zeros(len(logits)), 1)


def save_scorer(name: str, episodes: Sequence[Episode], other_episodes: Sequence[Episode] = ()) -> None:
    """Fit the scorer `name` to `episodes` and `other_episodes`, and write its file."""
    weights = fit_scorer(episodes, other_episodes).weights
    np.savez(
        get_scorer_path(name), allow_pickle=False, calibration=fit_calibration(episodes, other_episodes), **weights
    )


def _get_fold(episode: Episode) -> int:
    return int(episode.truth.key[:8], 16) % _FOLD_COUNT


if __name__ == "__main__":
    np.save(get_basis_path(), fit_position_basis(np.random.default_rng(0)))
    few_shot_episodes = list(generate_few_shot_episodes(np.random.default_rng(0)))
    save_scorer("few_shot", few_shot_episodes)
    save_scorer("same_image", list(generate_same_image_episodes(np.random.default_rng(0))), few_shot_episodes)
