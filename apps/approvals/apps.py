from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "apps.approvals"
    verbose_name = "Approvals"

    def ready(self) -> None:
        from apps.approvals import approvers, indexing
        from apps.sessions import hooks

        hooks.appended.append(indexing.index)
        hooks.deleting.append(approvers.announce)
