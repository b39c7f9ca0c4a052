"""The loss that every survival network trains on."""

import torch


def cox_loss(risk: torch.Tensor, time: torch.Tensor, event: torch.Tensor) -> torch.Tensor:
    """Negative log partial likelihood per death, with Breslow's ties; 0 without deaths."""
    latest_first, order = torch.sort(-time, stable=True)
    risk = risk.to(torch.promote_types(risk.dtype, torch.float32))[order]
    # Tied patients share the risk set of the last of them.
    last_tied = torch.searchsorted(latest_first, latest_first, right=True) - 1
    at_risk = torch.logcumsumexp(risk, dim=0)[last_tied]
    died = event[order].to(risk.dtype)
    return ((at_risk - risk) * died).sum() / died.sum().clamp(min=1)
