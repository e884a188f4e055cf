"""Seeded weights and inputs for SAM 2's graphs, and the outputs of transformers' implementation for them.

`python -m tests.engine.sam.reference` stores samples of those outputs, for tests without torch.
"""

import zlib
from pathlib import Path

import numpy as np

from segstudio.engine.sam.architectures import ARCHITECTURES, GRID_SIZE, INPUT_SIZE, LOGITS_SIZE
from tests.sample_images import create_noise_image

STORED_OUTPUTS_PATH = Path(__file__).parents[2] / "fixtures" / "sam_outputs.npz"
_NOISE = np.random.default_rng(0).standard_normal(100_003, np.float32)


def create_weight(name, shape):
    """Return pseudo-random values of a magnitude that keeps activations near 1."""
    values = np.roll(_NOISE, zlib.crc32(name.encode()))
    if len(shape) == 1:
        return values[: shape[0]] / 10 + name.endswith("weight")
    return np.resize(values / np.float32(np.prod(shape[1:]) ** 0.5), shape)


def create_colours():
    return (create_noise_image(INPUT_SIZE, INPUT_SIZE, 3, sigma=4) * 255).astype(np.uint8)


def create_decoder_inputs(has_mask_prompt):
    rng = np.random.default_rng(0)
    widths = {"tokens": 256, "features_2x": 256, "features_4x": 512}
    return {name: rng.standard_normal((GRID_SIZE**2, width), np.float32) for name, width in widths.items()} | {
        "points": rng.random((4, 2), np.float32),
        "labels": np.array([2, 3, 1, 0]),
        "mask_prompt": rng.standard_normal((LOGITS_SIZE, LOGITS_SIZE), np.float32),
        "mask_weight": np.array(has_mask_prompt, np.float32),
    }


def sample_outputs(outputs):
    """Return up to 200 values of each array in `outputs`, concatenated."""
    return np.concatenate(
        [np.random.default_rng(0).choice(np.ravel(output), min(output.size, 200), False) for output in outputs]
    )


def compute_encoder_outputs(architecture_name):
    import torch

    model = _create_model(architecture_name)
    pixels = (create_colours() / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    features_4x, features_2x, tokens = model.get_image_embeddings(torch.tensor(pixels).float().permute(2, 0, 1)[None])
    decoder = model.mask_decoder
    features_2x = features_2x.reshape(64, GRID_SIZE, 2, GRID_SIZE, 2).permute(1, 3, 2, 4, 0)
    features_4x = features_4x.reshape(32, GRID_SIZE, 2, 2, GRID_SIZE, 2, 2).permute(1, 4, 2, 5, 3, 6, 0)
    outputs = (
        tokens[0].permute(1, 2, 0),
        features_2x + decoder.upscale_conv1.bias,
        features_4x + decoder.upscale_conv2.bias,
    )
    return sample_outputs(output.numpy() for output in outputs)


def compute_decoder_outputs(has_mask_prompt):
    import torch

    model = _create_model("tiny")
    decoder = model.mask_decoder
    decoder.dynamic_multimask_via_stability = False
    inputs = {name: torch.tensor(value) for name, value in create_decoder_inputs(has_mask_prompt).items()}
    features_2x = inputs["features_2x"].view(GRID_SIZE, GRID_SIZE, 2, 2, 64) - decoder.upscale_conv1.bias
    features_4x = inputs["features_4x"].view(GRID_SIZE, GRID_SIZE, 2, 2, 2, 2, 32) - decoder.upscale_conv2.bias
    points = inputs["points"] * INPUT_SIZE - 0.5
    results = [
        model(
            image_embeddings=[
                features_4x.permute(6, 0, 2, 4, 1, 3, 5).reshape(1, 32, 4 * GRID_SIZE, -1),
                features_2x.permute(4, 0, 2, 1, 3).reshape(1, 64, 2 * GRID_SIZE, -1),
                inputs["tokens"].T.reshape(1, 256, GRID_SIZE, -1),
            ],
            input_boxes=points[:2].view(1, 1, 4),
            input_points=points[None, None, 2:],
            input_labels=inputs["labels"][None, None, 2:],
            input_masks=inputs["mask_prompt"][None, None] if has_mask_prompt else None,
            multimask_output=is_multimask,
        )
        for is_multimask in (False, True)
    ]
    return sample_outputs(
        np.concatenate([result[field][0, 0] for result in results]) for field in ("pred_masks", "iou_scores")
    )


def create_memory_inputs():
    """Return the inputs of each graph of tracking, for two memories of whole frames and three pointers."""
    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((GRID_SIZE**2, 256), np.float32)
    positions = np.indices((GRID_SIZE, GRID_SIZE), np.float32)[::-1].reshape(2, -1).T.copy()
    return {
        "encoder": {
            "tokens": tokens.reshape(GRID_SIZE, GRID_SIZE, -1),
            "probabilities": create_noise_image(INPUT_SIZE, INPUT_SIZE, 3, sigma=4)[..., 0].astype(np.float32),
        },
        "attention": {
            "tokens": tokens,
            "positions": positions,
            "memories": rng.standard_normal((2 * GRID_SIZE**2, 64), np.float32),
            "memory_positions": np.tile(positions, (2, 1)),
            "memory_slots": np.repeat([6, 0], GRID_SIZE**2),
            "mask_tokens": 5 * rng.standard_normal((3, 256), np.float32),
            "mask_token_ages": np.array([20, 1, 2], np.float32),
        },
        "decoder": create_decoder_inputs(False) | {"points": np.zeros((1, 2), np.float32), "labels": np.array([-1])},
    }


def compute_memory_outputs():
    import torch
    from transformers import Sam2VideoConfig, Sam2VideoModel

    config = Sam2VideoConfig(
        prompt_encoder_config={"image_size": INPUT_SIZE}, memory_attention_rope_feat_sizes=[GRID_SIZE] * 2
    )
    model = _set_weights(Sam2VideoModel(config).eval().requires_grad_(False))
    model.backbone_feature_sizes = [[GRID_SIZE] * 2]
    encoder, attention, decoder = (
        {name: torch.tensor(value) for name, value in inputs.items()} for inputs in create_memory_inputs().values()
    )
    features = attention["tokens"][:, None] - model.no_memory_embedding
    grid = features.permute(1, 2, 0).view(1, -1, GRID_SIZE, GRID_SIZE)
    encoded, positions = model.memory_encoder(grid, 20 * encoder["probabilities"][None, None] - 10)
    frames = [
        (age, {"maskmem_features": rows[:, None], "maskmem_pos_enc": positions.flatten(2).permute(2, 0, 1)})
        for age, rows in enumerate(attention["memories"].chunk(2))
    ]
    memories, memory_positions = model._build_memory_attention_inputs(frames, "cpu")
    pointers, pointer_positions = model._process_object_pointers(
        [20, 1, 2], list(model.object_pointer_proj(attention["mask_tokens"])[:, None]), 16, 1, 256, "cpu"
    )
    feature_positions = model.vision_encoder.neck.position_encoding(grid.shape, "cpu", grid.dtype)
    conditioned = model.memory_attention(
        features,
        torch.cat([*memories, pointers]),
        feature_positions.flatten(2).permute(2, 0, 1),
        torch.cat([*memory_positions, pointer_positions]),
        len(pointers),
    )
    prompts = model.prompt_encoder(torch.zeros(1, 1, 1, 2), -torch.ones(1, 1, 1, dtype=torch.int32), None, None)
    _, _, mask_tokens, presence_logit = model.mask_decoder(
        decoder["tokens"].T.reshape(1, -1, GRID_SIZE, GRID_SIZE),
        model.get_image_wide_positional_embeddings(),
        *prompts,
        multimask_output=True,
        high_resolution_features=[torch.zeros(1, 128 // factor, *[factor * GRID_SIZE] * 2) for factor in (4, 2)],
    )
    return {
        "memory-encoder": sample_outputs([encoded[0].flatten(1).T.numpy()]),
        "memory-attention": sample_outputs([conditioned.numpy()]),
        "memory-decoder": sample_outputs([presence_logit.numpy(), mask_tokens.numpy()]),
    }


def compute_all_outputs():
    outputs = {name: compute_encoder_outputs(name) for name in ARCHITECTURES} | compute_memory_outputs()
    return outputs | {f"decoder-{flag}": compute_decoder_outputs(flag) for flag in (False, True)}


def _create_model(architecture_name):
    from training.sam.export import create_model

    return _set_weights(create_model(ARCHITECTURES[architecture_name]))


def _set_weights(model):
    import torch

    for name, tensor in model.state_dict().items():
        # The published file has equal values under both names.
        name = name.replace("prompt_encoder.shared_embedding", "shared_image_embedding")
        tensor.copy_(torch.from_numpy(create_weight(name, tuple(tensor.shape))))
    return model


if __name__ == "__main__":
    np.savez(STORED_OUTPUTS_PATH, **compute_all_outputs())
