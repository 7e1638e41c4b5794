import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Skill",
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
                    models.CharField(help_text="What the model asks for it by, such as release-notes.", max_length=64),
                ),
                ("key", models.TextField(editable=False)),
                (
                    "description",
                    models.TextField(
                        help_text="What it does and when to use it. It is in every request, and the model chooses by this alone.",
                        max_length=4000,
                    ),
                ),
                (
                    "body",
                    models.TextField(
                        blank=True, help_text="The instructions, in Markdown. The model reads them on demand."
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
                "ordering": ["key"],
            },
        ),
        migrations.CreateModel(
            name="SkillFile",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("path", models.CharField(max_length=500)),
                ("size", models.PositiveIntegerField()),
                ("content", models.BinaryField()),
                (
                    "skill",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="files", to="skills.skill"
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.AddConstraint(
            model_name="skill",
            constraint=models.UniqueConstraint(fields=("owner", "key"), name="one_skill_per_name"),
        ),
        migrations.AddConstraint(
            model_name="skillfile",
            constraint=models.UniqueConstraint(fields=("skill", "path"), name="one_skill_file_per_path"),
        ),
    ]
