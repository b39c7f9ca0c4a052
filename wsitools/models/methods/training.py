"""The one training loop: Adam on the Cox loss, for any network that gives risks."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from wsitools import progress
from wsitools.errors import WsitoolsError
from wsitools.models.methods.learner import Arrays
from wsitools.options import Options
from wsitools.stages.settings import Settings
from wsitools.survival.outcomes import Outcomes
from wsitools.threads import usable_cores
from wsitools.vision.devices import choose_device, choose_precision, use_threads

Network = TypeVar("Network", bound=nn.Module)
PATIENCE = 10


def training_device(settings: Settings, threaded: bool = True) -> torch.device:
    """The device to use. Also sets the CPU's threads."""
    use_threads(settings.jobs or usable_cores() if threaded else 1)
    return choose_device(settings.device)


def training_dtype(settings: Settings, device: torch.device) -> torch.dtype:
    dtype = choose_precision(settings.precision, device, bfloat16_safe=True)
    # Training has no loss scaling, without which gradients underflow in float16.
    return torch.float32 if dtype == torch.float16 else dtype


def train(
    build: Callable[[], Network],
    risks: Callable[[Network, np.ndarray], Tensor],
    outcomes: Outcomes,
    options: Options,
    rng: np.random.Generator,
    device: torch.device,
    owners: np.ndarray | None = None,
) -> Network:
    """Train `build()` on items (patients or tiles) that each have an entry in `outcomes`.

    `risks(network, items)` gives the risks of the items at those positions. `owners` numbers each
    item's patient where items are tiles, so that early stopping holds out whole patients.
    """
    held_out = _held_out(outcomes, owners, options.early_stop, rng)
    learning, watched = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    time = torch.as_tensor(outcomes.time, device=device)
    event = torch.as_tensor(outcomes.event, device=device)

    def loss_of(risk: Tensor, items: np.ndarray) -> Tensor:
        if outcomes.strata is None:
            return cox_loss(risk, time[items], event[items])
        return stratified_cox_loss(risk, outcomes[items])

    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        progress.task("epochs", options.epochs) as advance,
    ):
        torch.manual_seed(int(rng.integers(2**63)))
        network = build().to(device)
        step = _adam(network, options)
        best_loss, best_epoch, best_weights = np.inf, 0, None
        for epoch in range(options.epochs):
            network.train()
            losses = []
            for items in _epoch(learning, outcomes, options.batch_size, rng):
                if outcomes.event[items].any():
                    losses.append(loss_of(risks(network, items), items))
                    step(losses[-1])
            loss = torch.stack(losses).detach().mean().item()
            if not np.isfinite(loss):
                raise WsitoolsError("training diverged; lower --learning-rate")
            advance(1, f"loss {loss:.3f}")
            if len(watched):
                network.eval()
                with torch.no_grad():
                    parts = [risks(network, i) for i in batches(watched, options.batch_size)]
                    loss = loss_of(torch.cat(parts), watched).item()
                if loss < best_loss:
                    best_loss, best_epoch, best_weights = loss, epoch, weights_of(network)
                elif epoch - best_epoch >= PATIENCE:
                    break
    return restore(network, best_weights) if best_weights else network.eval()


def _adam(network: nn.Module, options: Options) -> Callable[[Tensor], None]:
    """Takes a step down a loss. torch's class would load its compiler, which takes 1.4 s."""
    # For each weight: the running means of its gradient and of its square, and its steps.
    states = [
        (w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())) for w in network.parameters()
    ]
    constants: dict[str, Any] = {"lr": options.learning_rate, "weight_decay": options.weight_decay}
    constants |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}

    def step(loss: Tensor) -> None:
        loss.backward()
        used = [state for state in states if state[0].grad is not None]
        weights, means, squares, steps = map(list, zip(*used, strict=True))
        gradients = [each.grad for each in weights]
        with torch.no_grad():
            adam(weights, gradients, means, squares, [], steps, fused=True, **constants)
        for each in weights:
            each.grad = None

    return step


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of nearly equal size: a last one of one or two has no risk set to speak of."""
    return np.array_split(items, max(1, round(len(items) / size)))


def _epoch(
    items: np.ndarray, outcomes: Outcomes, size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Random batches. Only patients of one stratum are compared, so a batch mixes few strata."""
    items = rng.permutation(items)
    if outcomes.strata is None:
        return batches(items, size)
    places = rng.permutation(outcomes.strata.max() + 1)[outcomes.strata[items]]
    runs = batches(items[np.argsort(places, kind="stable")], size)
    return [runs[number] for number in rng.permutation(len(runs))]


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def restore(network: Network, weights: Arrays) -> Network:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return network.eval()


def _held_out(
    outcomes: Outcomes, owners: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Which items belong to a draw of that share of the dead and of the censored patients."""
    if not outcomes.event.any():
        raise WsitoolsError("no training patient died, so there is nothing to learn from")
    if owners is None:
        owners = np.arange(len(outcomes))
    dead, censored = np.unique(owners[outcomes.event]), np.unique(owners[~outcomes.event])
    drawn = [
        rng.permutation(group)[: min(int(np.ceil(share * len(group))), len(group) - 1)]
        for group in (dead, censored)
    ]
    return np.isin(owners, np.concatenate(drawn) if len(drawn[0]) else [])


def cox_loss(risk: torch.Tensor, time: torch.Tensor, event: torch.Tensor) -> torch.Tensor:
    """Negative log partial likelihood per death, with Breslow's ties; 0 without deaths."""
    latest_first, order = torch.sort(-time, stable=True)
    risk = risk.to(torch.promote_types(risk.dtype, torch.float32))[order]
    # Tied patients share the risk set of the last of them.
    last_tied = torch.searchsorted(latest_first, latest_first, right=True) - 1
    at_risk = torch.logcumsumexp(risk, dim=0)[last_tied]
    died = event[order].to(risk.dtype)
    return ((at_risk - risk) * died).sum() / died.sum().clamp(min=1)


def stratified_cox_loss(risk: Tensor, outcomes: Outcomes) -> Tensor:
    """As `cox_loss`, with each risk set inside one stratum."""
    time = torch.as_tensor(outcomes.time, device=risk.device)
    event = torch.as_tensor(outcomes.event, device=risk.device)
    sums = [cox_loss(risk[s], time[s], event[s]) * event[s].sum() for s in outcomes.by_stratum()]
    return torch.stack(sums).sum() / event.sum().clamp(min=1)
