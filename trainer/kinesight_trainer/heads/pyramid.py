"""The temporal pyramid: SVMs on the weighted kernels of a binary tree's nodes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kinesight.descriptors.blocks import normalised
from kinesight_trainer.data.tasks import Task
from kinesight_trainer.heads.classifier import calibration
from kinesight_trainer.heads.interface import Fitted, TrainingData
from kinesight_trainer.heads.svm import fit_svms, held_out_margins
from kinesight_trainer.recipe import PyramidNetwork

_MOST_TURNS = 15
_SETTLED = 0.01
_WEIGHING_CLIPS = 1500


def node_means(frames: int, levels: int) -> list[np.ndarray]:
    """For each level, (nodes, frames): what share of each frame is in each node's mean."""
    tree = [np.full((1, frames), 1 / frames, np.float32)]
    for level in range(1, levels):
        node_of_frame = (2 * np.arange(frames) + 1) * 2**level // (2 * frames)
        inside = (np.arange(2**level)[:, None] == node_of_frame).astype(np.float32)
        is_empty = ~inside.any(axis=1, keepdims=True)
        tree.append(np.where(is_empty, tree[-1].repeat(2, axis=0), normalised(inside, order=1)))
    return tree


class PyramidHead(nn.Module):
    """Nodes and SVMs are linear in the frames, so together they are one matrix."""

    def __init__(self, task: Task, weights: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.task, self.weights, self.bias = task, torch.tensor(weights), torch.tensor(bias)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        logits = normalize(inputs["frames"], dim=2).flatten(1) @ self.weights + self.bias
        return {"scores": self.task.probabilities(logits)}


def fit_pyramid(data: TrainingData, choices: PyramidNetwork) -> Fitted:
    labels = data.labels
    frames = normalised(data.inputs["frames"][: len(labels.truth)].astype(np.float32))
    mean = frames.mean(axis=(0, 1))
    frames -= mean
    scale = 1 / np.sqrt(np.square(frames.mean(axis=1)).sum(axis=1).mean() + 1e-6, dtype=np.float32)
    frames *= scale

    tree = node_means(frames.shape[1], choices.levels)
    one_each = np.eye(frames.shape[1], dtype=np.float32)
    tree = {"learned": tree, "last_level": tree[-1:], "spectrogram": [one_each]}[choices.nodes]
    nodes = np.concatenate(tree)
    weights = np.concatenate([np.full(len(level), 1 / len(level) / len(tree)) for level in tree])
    if choices.nodes == "learned":
        some = np.random.default_rng(0).permutation(len(frames))[:_WEIGHING_CLIPS]
        weights = _learned_weights(frames[some], labels.truth[some], nodes, weights)

    mixed = _mixed(frames, nodes, weights)
    kernel = mixed @ frames.reshape(len(frames), -1).T
    duals, bias = fit_svms(kernel, labels.truth)
    matrix = scale * mixed.T @ duals
    bias -= np.tile(mean, frames.shape[1]) @ matrix
    # Calibration expects outputs that aim at 0 and 1, and margins aim at -1 and 1.
    held_out = (held_out_margins(kernel, labels) + 1) / 2
    slope, shift = calibration(held_out, labels)
    head = PyramidHead(labels.task, slope * matrix / 2, slope * (bias + 1) / 2 + shift)
    by_level = np.split(weights, np.cumsum([len(level) for level in tree])[:-1])
    return Fitted(head, slope * held_out + shift, {"node_weights": [w.tolist() for w in by_level]})


def _mixed(frames: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(clips, frames * width). Its product with the frames is the weighted sum of node kernels."""
    mixing = (nodes.T * weights @ nodes).astype(np.float32)
    return (mixing @ frames).reshape(len(frames), -1)


def _learned_weights(
    frames: np.ndarray, truth: np.ndarray, nodes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    flat = frames.reshape(len(frames), -1)
    for _ in range(_MOST_TURNS):
        duals, _ = fit_svms(_mixed(frames, nodes, weights) @ flat.T, truth)
        by_node = nodes @ (duals.T @ flat).reshape(-1, *frames.shape[1:])
        gains = np.square(by_node).sum(axis=(0, 2))
        # The linear programme would put all on the best gain. This is its solution when moving
        # costs the relative entropy from the last weights.
        before, weights = weights, weights * np.exp((gains - gains.max()) / (gains.max() + 1e-12))
        weights /= weights.sum()
        if np.abs(weights - before).sum() < _SETTLED:
            break
    return weights
