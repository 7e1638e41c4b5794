import django.utils.timezone
from django.db import migrations, models

import apps.common.fields

_REFUSAL = "'The audit record can be added to, but not changed.'"
# SQLite drops a trigger when Django rebuilds its table, so a migration that alters this one must make it again.
_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER audit_append_only BEFORE UPDATE ON audit_event BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION audit_append_only() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = {_REFUSAL}; END $$",
        "CREATE TRIGGER audit_append_only BEFORE UPDATE ON audit_event "
        "FOR EACH ROW EXECUTE FUNCTION audit_append_only()",
    ],
}


def refuse_updates(apps, schema_editor):
    for statement in _TRIGGERS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("action", models.CharField(max_length=64)),
                ("actor_id", models.CharField(blank=True, max_length=36)),
                ("actor", models.CharField(blank=True, max_length=254)),
                ("target_type", models.CharField(blank=True, max_length=64)),
                ("target_id", models.CharField(blank=True, max_length=36)),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("page", "Page"),
                            ("admin", "Admin"),
                            ("api", "API"),
                            ("socket", "Socket"),
                            ("trigger", "Trigger"),
                            ("command", "Command line"),
                            ("server", "Server"),
                        ],
                        default="server",
                        max_length=10,
                    ),
                ),
                ("address", models.CharField(blank=True, max_length=64)),
                ("token_id", models.CharField(blank=True, max_length=36)),
                ("token", models.CharField(blank=True, help_text="The name of the API token.", max_length=100)),
                ("details", apps.common.fields.JSONText(default=dict)),
            ],
            options={
                "ordering": ["-id"],
                "indexes": [
                    models.Index(fields=["action", "id"], name="event_action"),
                    models.Index(fields=["target_id", "id"], name="event_target_id"),
                ],
            },
        ),
        migrations.RunPython(refuse_updates, migrations.RunPython.noop),
    ]
