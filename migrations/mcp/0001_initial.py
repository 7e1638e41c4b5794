import uuid

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("transcripts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Server",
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
                (
                    "name",
                    models.CharField(help_text="Its tools' names start with this, so keep it short.", max_length=60),
                ),
                (
                    "url",
                    models.CharField(
                        blank=True,
                        help_text="Of a streamable HTTP server. A key or a password in it is taken out and stored encrypted.",
                        max_length=2000,
                        verbose_name="URL",
                    ),
                ),
                (
                    "command",
                    models.CharField(
                        blank=True,
                        help_text="In place of a URL. It runs on this machine, outside any sandbox.",
                        max_length=1000,
                    ),
                ),
                ("args", apps.common.fields.JSONText(blank=True, default=list, verbose_name="arguments")),
                ("cwd", models.CharField(blank=True, max_length=1000, verbose_name="working folder")),
                (
                    "oauth",
                    models.BooleanField(
                        default=True,
                        help_text="If the server asks for it. An Authorization header takes its place.",
                        verbose_name="sign in with OAuth",
                    ),
                ),
                (
                    "scopes",
                    models.CharField(
                        blank=True,
                        help_text="With spaces between them. Empty for those that the server asks for.",
                        max_length=1000,
                    ),
                ),
                (
                    "issuer",
                    models.CharField(
                        blank=True, help_text="The service that you registered a client with.", max_length=500
                    ),
                ),
                ("client_id", models.CharField(blank=True, max_length=500, verbose_name="client ID")),
                ("encrypted", models.TextField(blank=True, editable=False)),
                (
                    "timeout",
                    models.PositiveIntegerField(
                        default=300,
                        help_text="Seconds for one call.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "connect_timeout",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="Seconds to start or connect. Raise it for a program that downloads itself first.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(300),
                        ],
                    ),
                ),
                ("risks", apps.common.fields.JSONText(blank=True, default=dict)),
                ("disabled_tools", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("untested", "Not tested"),
                            ("ready", "Ready"),
                            ("sign_in", "Needs sign-in"),
                            ("failed", "Failed"),
                        ],
                        default="untested",
                        editable=False,
                        max_length=10,
                    ),
                ),
                ("detail", models.TextField(blank=True, editable=False)),
                ("checked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("listing", apps.common.fields.JSONText(blank=True, editable=False, null=True)),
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
                "verbose_name": "MCP server",
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Credential",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=128)),
                ("encrypted", models.TextField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="credentials", to="mcp.server"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="transcripts.session"
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attachments", to="mcp.server"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="server",
            constraint=models.UniqueConstraint(fields=("owner", "name"), name="mcp_server_name"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(fields=("server", "user", "key"), name="mcp_credential_key"),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("session", "server"), name="one_attachment_per_server"),
        ),
    ]
