import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.common.fields
import apps.sessions.fields
from migrations.sessions import _text_index


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("number", models.PositiveIntegerField()),
                ("strand", models.UUIDField()),
                ("type", models.CharField(max_length=32)),
                ("data", models.TextField()),
                ("search", models.TextField(blank=True)),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="transcripts.entry",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "entries",
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Generation",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="generation",
                        serialize=False,
                        to="transcripts.entry",
                    ),
                ),
                ("manifest", models.TextField()),
                ("record", models.BinaryField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        max_length=12,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("removed_at", models.DateTimeField(null=True)),
                (
                    "base",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="transcripts.generation",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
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
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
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
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("claim", models.UUIDField(null=True)),
                ("crashes", models.PositiveSmallIntegerField(default=0)),
                ("expires_at", models.DateTimeField(db_index=True, null=True)),
                ("pause_reason", models.CharField(blank=True, max_length=20)),
                ("suspended", apps.common.fields.JSONText(default=list)),
                ("output", apps.common.fields.JSONText(null=True)),
                ("error", apps.common.fields.JSONText(null=True)),
                ("usage", apps.common.fields.JSONText(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="transcripts.run",
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="agents.revision"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.AddField(
            model_name="entry",
            name="run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="entries", to="transcripts.run"
            ),
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=32)),
                ("data", apps.sessions.fields.Deflated()),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("title", models.CharField(blank=True, max_length=200)),
                ("search", models.TextField(blank=True, editable=False)),
                ("pinned", models.BooleanField(default=False)),
                ("length", models.PositiveIntegerField(default=0, editable=False)),
                ("strand", models.UUIDField(editable=False, null=True)),
                ("shape", models.PositiveIntegerField(default=0, editable=False)),
                ("background", models.BooleanField(default=False, editable=False)),
                ("wake_ups", models.PositiveIntegerField(default=0, editable=False)),
                ("trusts", apps.common.fields.JSONText(default=list, editable=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="agents.agent",
                    ),
                ),
                (
                    "base",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="transcripts.entry",
                    ),
                ),
                (
                    "forked_from",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="forks",
                        to="transcripts.session",
                    ),
                ),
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
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="transcripts.session",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="transcripts.run",
                    ),
                ),
                (
                    "tip",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="transcripts.entry",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="transcripts.session"
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="entries", to="transcripts.session"
            ),
        ),
        migrations.CreateModel(
            name="ManagedSession",
            fields=[],
            options={
                "verbose_name": "session",
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("transcripts.session",),
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reader",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="shares", to="transcripts.session"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="InboxItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("stop", "Stop"), ("entry", "Entry")], max_length=20)),
                ("entry", models.UUIDField(null=True)),
                ("data", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inbox", to="transcripts.run"
                    ),
                ),
                ("stored_files", models.ManyToManyField(related_name="inbox_items", to="transcripts.storedfile")),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddField(
            model_name="entry",
            name="stored_files",
            field=models.ManyToManyField(related_name="entries", to="transcripts.storedfile"),
        ),
        migrations.CreateModel(
            name="Outline",
            fields=[
                (
                    "generation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="outline",
                        serialize=False,
                        to="transcripts.generation",
                    ),
                ),
                ("manifest", apps.sessions.fields.Deflated()),
            ],
        ),
        migrations.CreateModel(
            name="SegmentUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("segment", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="transcripts.segment")),
                (
                    "generation",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="transcripts.generation"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="generation",
            name="segments",
            field=models.ManyToManyField(
                related_name="generations", through="transcripts.SegmentUse", to="transcripts.segment"
            ),
        ),
        migrations.AddConstraint(
            model_name="segment",
            constraint=models.UniqueConstraint(fields=("digest", "owner"), name="one_segment_per_digest"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["owner", "-pinned", "-updated_at"], name="sessions_searched"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("background", False)),
                fields=["owner", "-pinned", "-updated_at"],
                name="session_list",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["owner", "-created_at"], name="sessions_of_owner"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["agent", "owner", "-created_at"], name="sessions_of_agent"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["updated_at"], name="sessions_of_everyone"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["owner", "created_at"], name="runs_of_owner"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "owner", "-created_at"], name="runs_by_status"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ("queued", "running", "paused"))),
                fields=("session",),
                name="one_open_run_per_session",
            ),
        ),
        migrations.AddConstraint(
            model_name="share",
            constraint=models.UniqueConstraint(fields=("session", "reader"), name="one_share_per_reader"),
        ),
        migrations.AddConstraint(
            model_name="share",
            constraint=models.UniqueConstraint(
                condition=models.Q(("reader", None)), fields=("session",), name="one_share_with_the_team"
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["strand", "type", "number"], name="entries_of_strand"),
        ),
        migrations.AddField(
            model_name="outline",
            name="base",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name="+", to="transcripts.outline"
            ),
        ),
        migrations.AddConstraint(
            model_name="segmentuse",
            constraint=models.UniqueConstraint(fields=("generation", "segment"), name="one_use_of_a_segment"),
        ),
        migrations.AddIndex(
            model_name="generation",
            index=models.Index(
                condition=models.Q(("removed_at", None)), fields=["created_at"], name="whole_generations"
            ),
        ),
        migrations.AddIndex(
            model_name="generation",
            index=models.Index(fields=["owner", "created_at"], name="generations_of_owner"),
        ),
        migrations.RunPython(_text_index.create, _text_index.drop),
    ]
