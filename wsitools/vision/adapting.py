"""Corrects a classifier's last layer from a few patches, while it rehearses what it knew."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wsitools.errors import WsitoolsError
from wsitools.options import Options
from wsitools.seeds import generator
from wsitools.threads import map_ahead
from wsitools.vision.catalog import as_encoder
from wsitools.vision.checking import Compute, Confusion, tile_outputs
from wsitools.vision.network_files import (
    MEMORY,
    SEEN,
    NetworkFile,
    TrainedClassifier,
    read_classifier,
)
from wsitools.vision.patches import Patch, as_tile, class_numbers, fingerprints

_IMAGES = 4000  # Each patch is turned and mirrored in up to eight ways, to make about this many.
_REHEARSAL = 10.0  # the weight of what it knew, against that of the patches
_PENALTY = 0.03  # on the change of the weights, for whitened features
_SMOOTHING = 0.05
_SURE = 0.6  # the probability from which a remembered image counts as known
_MAX_FORGOTTEN = 0.1  # of those
_MAX_NEW_MEMORIES = 1000
_FOLDS = 5
_LEAST_TO_CROSS_VALIDATE = 20
_LEAST_GAIN = 0.25  # of the way to a perfect recall


class _Head(NamedTuple):
    weight: Tensor
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.weight, self.bias)


def adapt_classifier(
    patches: Sequence[Patch], start: NetworkFile, options: Options, compute: Compute
) -> TrainedClassifier:
    """`options` are patch_mpp and seed. The result remembers these patches too."""
    archive = read_classifier(start.path)[1] if start.trained_here else {}
    if MEMORY not in archive:
        raise WsitoolsError(
            f"classifier {start.name} stores no features of its training patches, so adapting "
            f"would make it forget them; give --classifier builtin-2, or train it again"
        )
    labels = torch.tensor(class_numbers(patches, start.classes, f"classifier {start.name}"))
    features = _features(patches, start, options.patch_mpp, compute)
    weights = {name: archive[name] for name in archive if name not in (SEEN, MEMORY)}
    memory = torch.tensor(archive[MEMORY]).float()
    before = _Head(*(torch.tensor(weights[f"head.{part}"]).float() for part in _Head._fields))
    after = _corrected_head(before, features, labels, memory)
    _refuse_forgetting(before.logits(memory), after.logits(memory), start)
    weights |= {"head.weight": after.weight.numpy(), "head.bias": after.bias.numpy()}
    training = {
        "adapted_from": start.name,
        "weights": start.weights,
        **vars(options),
        "patches": Counter(start.classes[label] for label in labels),
        "slides": sorted({patch.slide for patch in patches} - {""}),
    }
    if len(patches) >= _LEAST_TO_CROSS_VALIDATE:
        accuracy = _cross_validate(before, features, labels, memory, options.seed)
        training["cross_validated"] = accuracy
    new = generator(options.seed, "memory").permutation(features.flatten(0, 1).numpy())
    return TrainedClassifier(
        start.design,
        weights,
        training,
        np.union1d(archive[SEEN], fingerprints(patches)),
        np.concatenate([memory.numpy(), new[:_MAX_NEW_MEMORIES]]),
    )


def _features(patches: Sequence[Patch], start: NetworkFile, mpp: float, compute: Compute) -> Tensor:
    """Patches × views × features."""
    views = int(np.clip(_IMAGES // len(patches), 1, 8))

    def turned(patch: Patch) -> list[np.ndarray]:
        tile = as_tile(patch.pixels(), mpp, start.design)
        return [np.rot90(tile if view < 4 else tile[::-1], view) for view in range(views)]

    tiles = chain.from_iterable(map_ahead(turned, patches, compute.threads))
    rows = tile_outputs(as_encoder(start), tiles, len(patches) * views, compute)
    return torch.from_numpy(rows).view(len(patches), views, -1)


def _corrected_head(head: _Head, features: Tensor, labels: Tensor, memory: Tensor) -> _Head:
    """Logistic regression that also has to keep its probabilities for the remembered images.

    The change is cheapest in the directions in which those images vary least, and so in which a
    new laboratory stands out.
    """
    centre = memory.mean(0)
    variances, directions = torch.linalg.eigh(torch.cov(memory.T))
    whitening = directions / (variances + 0.01 * variances.mean() + 1e-8).sqrt()
    rows = torch.cat([features.flatten(0, 1), memory])
    whitened, logits = (rows - centre) @ whitening, head.logits(rows)
    remembered = logits[-len(memory) :].softmax(1)
    # A few corrections must not drown among the many patches that were right already.
    wrong = head.logits(features[:, 0]).argmax(1) != labels
    emphasis = torch.where(wrong, max(1.0, float((~wrong).sum() / wrong.sum().clamp(min=1))), 1.0)
    emphasis, labels = (x.repeat_interleave(features.shape[1]) for x in (emphasis, labels))
    change = torch.zeros_like(head.weight, requires_grad=True)
    shift = torch.zeros_like(head.bias, requires_grad=True)
    optimiser = torch.optim.LBFGS([change, shift], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        corrected = logits + nn.functional.linear(whitened, change, shift)
        new, old = corrected.split([len(labels), len(memory)])
        errors = nn.functional.cross_entropy(
            new, labels, reduction="none", label_smoothing=_SMOOTHING
        )
        total = (
            errors @ emphasis / emphasis.sum()
            + _REHEARSAL * nn.functional.cross_entropy(old, remembered)
            + _PENALTY * (change.square().sum() + shift.square().sum())
        )
        total.backward()
        return total

    optimiser.step(loss)
    unwhitened = change.detach() @ whitening.T
    return _Head(head.weight + unwhitened, head.bias + shift.detach() - unwhitened @ centre)


def _cross_validate(
    head: _Head, features: Tensor, labels: Tensor, memory: Tensor, seed: int
) -> float:
    """The accuracy on patches left out in turn. Even random labels can be learnt by heart."""
    folds = torch.tensor(generator(seed, "folds").permutation(len(labels)) % _FOLDS)
    before = head.logits(features[:, 0]).argmax(1)
    after = torch.empty_like(before)
    for fold in range(_FOLDS):
        left_out = folds == fold
        refitted = _corrected_head(head, features[~left_out], labels[~left_out], memory)
        after[left_out] = refitted.logits(features[left_out, 0]).argmax(1)
    classes = [str(number) for number in range(len(head.bias))]
    was, now = (Confusion.of(classes, labels, called).mean_recall for called in (before, after))
    baseline = min(was, 1 / max(2, len(labels.unique())))  # the classifier before, or guessing
    if now < baseline + _LEAST_GAIN * (1 - baseline):
        raise WsitoolsError(
            "the classifier has not learnt, and was not written: its mean recall on patches left "
            f"out in turn is {now:.0%}, from {was:.0%} before; "
            "check the patches' folders and --mpp, or add more patches"
        )
    return float((after == labels).float().mean())


def _refuse_forgetting(before: Tensor, after: Tensor, start: NetworkFile) -> None:
    """From the logits of the remembered images."""
    sureness, known = before.softmax(1).max(1)
    for number, name in enumerate(start.classes):
        now = after[(sureness >= _SURE) & (known == number)].argmax(1)
        if len(now) and (share := float((now != number).float().mean())) > _MAX_FORGOTTEN:
            other = start.classes[int(now[now != number].mode().values)]
            raise WsitoolsError(
                f"these patches contradict classifier {start.name}: it would call {share:.0%} of "
                f"the {name} that it knows something else, mostly {other}, so nothing was written; "
                "check the patches' folders and --mpp, or train without --adapt"
            )
