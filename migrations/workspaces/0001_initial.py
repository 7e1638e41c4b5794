import uuid

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import apps.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Root",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                (
                    "path",
                    models.CharField(
                        help_text="An absolute path on the server. No agent reaches it until a workspace names it.",
                        max_length=1000,
                        unique=True,
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.CreateModel(
            name="Setup",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "for_members",
                    models.BooleanField(
                        default=False,
                        help_text="Everyone may give it to their agents, and so read its files. Otherwise only admins.",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("private", "Each session has its own private files, which follow forks"),
                            ("shared", "All sessions share the folder itself, and nothing can be undone"),
                        ],
                        default="private",
                        max_length=10,
                    ),
                ),
                (
                    "folder",
                    models.CharField(
                        blank=True, help_text="Relative to the root. Empty for the root itself.", max_length=1000
                    ),
                ),
                (
                    "max_size_mb",
                    models.PositiveIntegerField(
                        default=1024,
                        help_text="MiB, for one file and for one snapshot.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="size limit",
                    ),
                ),
                (
                    "sandbox",
                    models.CharField(
                        choices=[
                            ("bubblewrap", "Bubblewrap"),
                            ("unconfined", "Unconfined: commands can read and do all that the server can"),
                        ],
                        default="bubblewrap",
                        max_length=20,
                    ),
                ),
                (
                    "network",
                    models.BooleanField(
                        default=False,
                        help_text="Commands reach all that the server reaches, including this machine's own ports.",
                    ),
                ),
                ("mounts", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "max_seconds",
                    models.PositiveIntegerField(
                        default=600,
                        help_text="Seconds, for one command.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                        verbose_name="time limit",
                    ),
                ),
                (
                    "max_memory_mb",
                    models.PositiveIntegerField(
                        default=2048,
                        help_text="MiB, for a command with all that it starts.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="memory limit",
                    ),
                ),
                (
                    "max_output_mb",
                    models.PositiveIntegerField(
                        default=8,
                        help_text="MiB. A command that prints more is killed.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(64),
                        ],
                        verbose_name="output limit",
                    ),
                ),
                (
                    "test_command",
                    models.CharField(
                        blank=True,
                        help_text="What run_tests runs. Empty to go by the project's files.",
                        max_length=1000,
                    ),
                ),
                (
                    "remote_url",
                    models.CharField(
                        blank=True,
                        help_text="An https address or an absolute path. Empty for no pull requests.",
                        max_length=500,
                        verbose_name="remote",
                    ),
                ),
                ("base_branch", models.CharField(default="main", max_length=200)),
                (
                    "api_url",
                    models.CharField(
                        blank=True,
                        help_text="Of a GitHub-compatible API. Empty for github.com.",
                        max_length=500,
                        verbose_name="API address",
                    ),
                ),
                (
                    "repository",
                    models.CharField(
                        blank=True, help_text="As owner/name. Empty for the remote's end.", max_length=200
                    ),
                ),
                ("encrypted_token", models.TextField(blank=True, editable=False)),
                (
                    "root",
                    models.ForeignKey(
                        blank=True,
                        help_text="A private workspace starts as a copy of the folder, or empty without a root.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="setups",
                        to="workspaces.root",
                    ),
                ),
            ],
            options={
                "verbose_name": "workspace",
                "ordering": ["name"],
            },
        ),
    ]
