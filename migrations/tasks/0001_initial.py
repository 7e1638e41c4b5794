import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        ("transcripts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("title", models.CharField(max_length=200)),
                ("search", models.TextField(blank=True, editable=False)),
                ("input", apps.common.fields.JSONText()),
                ("steps", apps.common.fields.JSONText(null=True)),
                ("goal", apps.common.fields.JSONText(null=True)),
                ("depth", models.PositiveSmallIntegerField(default=1)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("person", "Person"),
                            ("api", "API"),
                            ("agent", "Agent"),
                            ("schedule", "Schedule"),
                            ("webhook", "Webhook"),
                        ],
                        max_length=10,
                    ),
                ),
                ("origin", models.UUIDField(db_index=True, null=True)),
                (
                    "approval_mode",
                    models.CharField(
                        choices=[
                            ("never", "Never ask"),
                            ("risk_based", "By risk: reads and routine changes pass"),
                            ("mutating_tools", "For every tool that changes something"),
                            ("always", "For every call"),
                        ],
                        default="never",
                        max_length=20,
                    ),
                ),
                ("priority", models.IntegerField(default=0)),
                ("group", models.UUIDField(db_index=True, null=True)),
                ("group_limit", models.PositiveIntegerField(null=True)),
                ("reference", models.CharField(blank=True, db_index=True, max_length=200)),
                ("metadata", apps.common.fields.JSONText(default=dict)),
                ("encrypted_credentials", models.TextField(blank=True)),
                ("has_credentials", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("pause_reason", models.CharField(blank=True, max_length=20)),
                ("stopping", models.BooleanField(default=False)),
                ("since", models.PositiveIntegerField(default=0)),
                ("progress", models.CharField(blank=True, max_length=50)),
                ("output", apps.common.fields.JSONText(null=True)),
                ("error", apps.common.fields.JSONText(null=True)),
                ("owed", models.BooleanField(db_index=True, default=False)),
                ("heard", models.BooleanField(default=False)),
                ("notice", models.UUIDField(null=True)),
                ("read_by", models.UUIDField(db_index=True, null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tasks", to="agents.agent"
                    ),
                ),
                ("needs", models.ManyToManyField(related_name="dependents", to="tasks.task")),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="started_tasks",
                        to="transcripts.session",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="transcripts.run"
                    ),
                ),
                ("runs", models.ManyToManyField(related_name="tasks", to="transcripts.run")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="transcripts.session"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["owner", "created_at"], name="tasks_of_owner")],
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "published",
                    models.BooleanField(
                        default=False,
                        help_text="Everyone on the team can read and use it, but not change it or see its secrets.",
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("steps", apps.common.fields.JSONText(default=list)),
                (
                    "owner",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
    ]
