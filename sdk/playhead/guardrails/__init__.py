"""Checks on what goes into and comes out of the model and its tools."""

from playhead.guardrails.base import Allow, Checked, Guardrail, Refuse, Replace, Stop, guardrail
from playhead.guardrails.judge import Judge
from playhead.guardrails.texts import MaxLength, Pattern, RedactSecrets

__all__ = [
    "Allow",
    "Checked",
    "Guardrail",
    "Judge",
    "MaxLength",
    "Pattern",
    "RedactSecrets",
    "Refuse",
    "Replace",
    "Stop",
    "guardrail",
]
