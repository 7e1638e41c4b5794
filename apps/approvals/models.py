from functools import cached_property
from typing import Self

from django.db import models

from apps.accounts.models import User
from apps.common.fields import JSONText
from apps.sessions.models import Entry, Run
from playhead.entries import CallSuspended


class ApprovalStatus(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    ANSWERED = "answered"
    FAILED = "failed", "Marked as failed"
    RETRIED = "retried", "Run again"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(run__in=Run.objects.visible_to(user))

    def pending(self) -> Self:
        return self.filter(status=ApprovalStatus.PENDING)


class Approval(models.Model):
    """An index of one wait for a person, of any kind. The entries are the truth."""

    entry = models.OneToOneField(Entry, primary_key=True, on_delete=models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="approvals")
    tool = JSONText()
    arguments = JSONText()
    """The JSON text that the person is asked about."""
    call = models.UUIDField()
    status = models.CharField(max_length=10, choices=ApprovalStatus, default=ApprovalStatus.PENDING, db_index=True)
    decided_by = models.CharField(max_length=254, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    decided_at = models.DateTimeField(null=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"Approval {self.pk}"

    @cached_property
    def wait(self) -> CallSuspended:
        assert isinstance(self.entry.fact, CallSuspended)
        return self.entry.fact
