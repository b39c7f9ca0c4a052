"""The risk CSV that `predict` and `crossval` write."""

RISK_COLUMNS = ("patient", "method", "risk", "group")
CROSSVAL_COLUMNS = (*RISK_COLUMNS, "repeat", "fold", "time", "event")
SEEN = "seen"
"""1 for a patient whom the model was trained on, else 0."""
LOW, HIGH = "low", "high"


def risk_group(risk: float, threshold: float) -> str:
    """Empty for a patient without a risk."""
    return HIGH if risk > threshold else LOW if risk <= threshold else ""
