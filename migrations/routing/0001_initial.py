import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0001_initial"),
        ("transcripts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Override",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="override",
                        serialize=False,
                        to="transcripts.session",
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=200)),
                ("context_window", models.PositiveIntegerField(null=True)),
                ("plain", models.BooleanField(default=False)),
                ("effort", models.CharField(blank=True, max_length=20)),
                ("persona", models.CharField(blank=True, max_length=40)),
                (
                    "agent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.agent"),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="agents.provider"
                    ),
                ),
            ],
        ),
    ]
