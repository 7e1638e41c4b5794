import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Lesson",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("session", models.UUIDField(db_index=True, null=True)),
                ("key", models.CharField(editable=False, max_length=64)),
                ("tool", models.TextField()),
                ("kind", models.TextField(verbose_name="class")),
                ("problem", models.TextField(blank=True)),
                ("fix", models.TextField()),
                ("outline", models.TextField(verbose_name="in a shared session")),
                ("learned_at", models.DateTimeField(verbose_name="last worked")),
                (
                    "agent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.agent"),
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
                "ordering": ["-learned_at"],
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "agent", "key"), name="one_lesson_per_problem")
                ],
            },
        ),
    ]
