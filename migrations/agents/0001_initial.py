import uuid
from decimal import Decimal

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.common.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Price",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("model", models.CharField(help_text="As agents spell it.", max_length=200, unique=True)),
                (
                    "input",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "cached_input",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty for the price of input.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
                (
                    "output",
                    models.DecimalField(
                        decimal_places=6,
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(Decimal("0"))],
                    ),
                ),
            ],
            options={
                "ordering": ["model"],
            },
        ),
        migrations.CreateModel(
            name="Provider",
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
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("openai", "OpenAI, or a server compatible with its Responses API"),
                            ("anthropic", "Anthropic"),
                            ("gemini", "Gemini"),
                            ("ollama", "Ollama"),
                            ("a2a", "A remote agent that speaks A2A"),
                            ("demo", "Scripted demo (rules, not a language model)"),
                        ],
                        default="openai",
                        max_length=20,
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Empty for the vendor's own address, or for Ollama on this machine.",
                        max_length=500,
                        verbose_name="base URL",
                    ),
                ),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                (
                    "requests_per_minute",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Requests past this wait their turn. Empty for no limit.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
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
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Guardrail",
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
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("pattern", "Pattern"),
                            ("length", "Length"),
                            ("secrets", "Secrets: keys, tokens and passwords"),
                            ("judge", "Model judge"),
                        ],
                        max_length=20,
                    ),
                ),
                ("stages", apps.common.fields.JSONText(default=list)),
                ("tools", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("refuse", "Refuse a tool call or its result; stop a message or a reply"),
                            ("replace", "Replace the match, mask the secret, or cut to length"),
                            ("stop", "Stop the run"),
                        ],
                        default="refuse",
                        max_length=20,
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        blank=True, help_text="In RE2's syntax. (?i) in front ignores case.", max_length=2000
                    ),
                ),
                ("replacement", models.CharField(blank=True, default="[redacted]", max_length=200)),
                (
                    "max_length",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In characters.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=200)),
                ("rule", models.TextField(blank=True, help_text="What the text must keep to, in words.")),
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
                    "provider",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="guardrails",
                        to="agents.provider",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Agent",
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
                ("model", models.CharField(help_text="The model's name, as the provider spells it.", max_length=200)),
                (
                    "instructions",
                    models.TextField(
                        blank=True,
                        help_text="{{today}} and {{now}} are replaced with the date and the time, in UTC, at each call.",
                    ),
                ),
                ("tools", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "tool_set",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("explore", "Explore: read and search files"),
                            ("plan", "Plan: also keep a to-do list and ask questions"),
                            ("shell", "Shell: also change files, and run commands, tests and git"),
                            ("everything", "Everything: also the web and pull requests"),
                        ],
                        help_text="Built-in tools, in one choice.",
                        max_length=20,
                        verbose_name="ready-made set",
                    ),
                ),
                ("workspace", models.UUIDField(blank=True, null=True)),
                ("mcp_servers", apps.common.fields.JSONText(blank=True, default=list, verbose_name="MCP servers")),
                ("skills", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "search_url",
                    models.CharField(
                        blank=True,
                        help_text="Where web_search asks. Its JSON format must be on.",
                        max_length=500,
                        verbose_name="SearXNG address",
                    ),
                ),
                (
                    "private_addresses",
                    models.BooleanField(
                        default=False,
                        help_text="Lets the web tools reach this machine and its network. For admins only.",
                        verbose_name="reach private addresses",
                    ),
                ),
                ("settings", apps.common.fields.JSONText(blank=True, default=dict)),
                (
                    "approval_mode",
                    models.CharField(
                        choices=[
                            ("never", "Never ask"),
                            ("risk_based", "By risk: reads and routine changes pass"),
                            ("mutating_tools", "For every tool that changes something"),
                            ("always", "For every call"),
                        ],
                        default="risk_based",
                        help_text="A stricter one holds at once, also for runs under way. A tool with no declared risk is sensitive.",
                        max_length=20,
                    ),
                ),
                (
                    "plan_first",
                    models.BooleanField(
                        default=False,
                        help_text="Tools that change something are refused until you approve the run's plan.",
                        verbose_name="plan mode",
                    ),
                ),
                (
                    "pause_expiry",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Seconds after which a call that waits for you is given up, and the run goes on. Empty for never.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(31536000),
                        ],
                    ),
                ),
                ("guardrails", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "guardrails_first",
                    models.BooleanField(
                        default=False,
                        help_text="You are then not asked about a call that they refuse.",
                        verbose_name="guardrails before approval",
                    ),
                ),
                ("handoffs", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "handoff_filter",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("without_tools", "Only the messages"),
                            ("last_message", "Only the person's last message"),
                        ],
                        help_text="What the next agent is shown. Empty for everything.",
                        max_length=20,
                    ),
                ),
                ("agent_tools", apps.common.fields.JSONText(blank=True, default=list, verbose_name="agents as tools")),
                (
                    "task_agents",
                    apps.common.fields.JSONText(blank=True, default=list, verbose_name="starts tasks with"),
                ),
                (
                    "must_finish",
                    models.BooleanField(
                        default=False,
                        help_text="A run ends only by the finish tool, as done or as blocked.",
                        verbose_name="must call finish",
                    ),
                ),
                (
                    "description",
                    models.CharField(
                        blank=True,
                        help_text="What it is for. An agent that can hand off to it, or call it, reads this.",
                        max_length=500,
                    ),
                ),
                (
                    "max_turns",
                    models.PositiveIntegerField(
                        default=50,
                        help_text="A run fails after this many model calls without an answer.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "context_window",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The model's, in tokens. Sessions show how full it is, and are compacted in time.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                (
                    "compact_at",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="At this percentage of the context window, older turns are summarised. Empty for 80.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(10),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "budget_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="A run that has used this many, input and output together, makes no further model call.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2000000000),
                        ],
                        verbose_name="token budget",
                    ),
                ),
                (
                    "budget_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="A run ends after this many seconds of work. Waiting for a person does not count.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="time budget",
                    ),
                ),
                ("output_schema", apps.common.fields.JSONText(blank=True, null=True)),
                (
                    "text_tools",
                    models.BooleanField(
                        default=False,
                        help_text="For a model without tool calls of its own. It is asked to write them as JSON.",
                        verbose_name="tool calls in text",
                    ),
                ),
                (
                    "response_cache_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="For this many seconds, the very same request gets the same reply at no cost. Empty for off.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="response cache",
                    ),
                ),
                ("fallbacks", apps.common.fields.JSONText(blank=True, default=list)),
                ("strategies", apps.common.fields.JSONText(blank=True, default=dict)),
                ("name", models.CharField(max_length=100)),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "approvers",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Who may approve its calls, besides the person whose run it is.",
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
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
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="agents", to="agents.provider"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("tool", "A Python tool, for their agents"),
                            ("address", "A private address, for their providers"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "value",
                    models.CharField(
                        help_text="A tool's name; a server, such as http://127.0.0.1:11434; or a network, such as 10.1.0.0/16.",
                        max_length=500,
                        verbose_name="tool or address",
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "member",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty for everyone.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
                "constraints": [
                    models.UniqueConstraint(fields=("kind", "value", "member"), name="one_grant_per_member"),
                    models.UniqueConstraint(
                        condition=models.Q(("member", None)), fields=("kind", "value"), name="one_grant_to_everyone"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("model", models.CharField(help_text="The model's name, as the provider spells it.", max_length=200)),
                (
                    "instructions",
                    models.TextField(
                        blank=True,
                        help_text="{{today}} and {{now}} are replaced with the date and the time, in UTC, at each call.",
                    ),
                ),
                ("tools", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "tool_set",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("explore", "Explore: read and search files"),
                            ("plan", "Plan: also keep a to-do list and ask questions"),
                            ("shell", "Shell: also change files, and run commands, tests and git"),
                            ("everything", "Everything: also the web and pull requests"),
                        ],
                        help_text="Built-in tools, in one choice.",
                        max_length=20,
                        verbose_name="ready-made set",
                    ),
                ),
                ("workspace", models.UUIDField(blank=True, null=True)),
                ("mcp_servers", apps.common.fields.JSONText(blank=True, default=list, verbose_name="MCP servers")),
                ("skills", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "search_url",
                    models.CharField(
                        blank=True,
                        help_text="Where web_search asks. Its JSON format must be on.",
                        max_length=500,
                        verbose_name="SearXNG address",
                    ),
                ),
                (
                    "private_addresses",
                    models.BooleanField(
                        default=False,
                        help_text="Lets the web tools reach this machine and its network. For admins only.",
                        verbose_name="reach private addresses",
                    ),
                ),
                ("settings", apps.common.fields.JSONText(blank=True, default=dict)),
                (
                    "approval_mode",
                    models.CharField(
                        choices=[
                            ("never", "Never ask"),
                            ("risk_based", "By risk: reads and routine changes pass"),
                            ("mutating_tools", "For every tool that changes something"),
                            ("always", "For every call"),
                        ],
                        default="risk_based",
                        help_text="A stricter one holds at once, also for runs under way. A tool with no declared risk is sensitive.",
                        max_length=20,
                    ),
                ),
                (
                    "plan_first",
                    models.BooleanField(
                        default=False,
                        help_text="Tools that change something are refused until you approve the run's plan.",
                        verbose_name="plan mode",
                    ),
                ),
                (
                    "pause_expiry",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Seconds after which a call that waits for you is given up, and the run goes on. Empty for never.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(31536000),
                        ],
                    ),
                ),
                ("guardrails", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "guardrails_first",
                    models.BooleanField(
                        default=False,
                        help_text="You are then not asked about a call that they refuse.",
                        verbose_name="guardrails before approval",
                    ),
                ),
                ("handoffs", apps.common.fields.JSONText(blank=True, default=list)),
                (
                    "handoff_filter",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("without_tools", "Only the messages"),
                            ("last_message", "Only the person's last message"),
                        ],
                        help_text="What the next agent is shown. Empty for everything.",
                        max_length=20,
                    ),
                ),
                ("agent_tools", apps.common.fields.JSONText(blank=True, default=list, verbose_name="agents as tools")),
                (
                    "task_agents",
                    apps.common.fields.JSONText(blank=True, default=list, verbose_name="starts tasks with"),
                ),
                (
                    "must_finish",
                    models.BooleanField(
                        default=False,
                        help_text="A run ends only by the finish tool, as done or as blocked.",
                        verbose_name="must call finish",
                    ),
                ),
                (
                    "description",
                    models.CharField(
                        blank=True,
                        help_text="What it is for. An agent that can hand off to it, or call it, reads this.",
                        max_length=500,
                    ),
                ),
                (
                    "max_turns",
                    models.PositiveIntegerField(
                        default=50,
                        help_text="A run fails after this many model calls without an answer.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "context_window",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The model's, in tokens. Sessions show how full it is, and are compacted in time.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                (
                    "compact_at",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="At this percentage of the context window, older turns are summarised. Empty for 80.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(10),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "budget_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="A run that has used this many, input and output together, makes no further model call.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2000000000),
                        ],
                        verbose_name="token budget",
                    ),
                ),
                (
                    "budget_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="A run ends after this many seconds of work. Waiting for a person does not count.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="time budget",
                    ),
                ),
                ("output_schema", apps.common.fields.JSONText(blank=True, null=True)),
                (
                    "text_tools",
                    models.BooleanField(
                        default=False,
                        help_text="For a model without tool calls of its own. It is asked to write them as JSON.",
                        verbose_name="tool calls in text",
                    ),
                ),
                (
                    "response_cache_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="For this many seconds, the very same request gets the same reply at no cost. Empty for off.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="response cache",
                    ),
                ),
                ("fallbacks", apps.common.fields.JSONText(blank=True, default=list)),
                ("strategies", apps.common.fields.JSONText(blank=True, default=dict)),
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("number", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=100)),
                ("published", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="agents.agent"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="agents.provider"
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
                "constraints": [models.UniqueConstraint(fields=("agent", "number"), name="one_revision_per_number")],
            },
        ),
    ]
