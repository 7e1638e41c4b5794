"""Keeps a task in step with what happens in its session, whoever does it."""

from apps.sessions import branches
from apps.sessions.models import Run, Session, Status
from apps.tasks import hooks, lifecycle
from apps.tasks.models import Task
from playhead import entries
from playhead.tasks import work

_DELETED = entries.Failure(code=lifecycle.NEED_ENDED, message="A task that it needs has been deleted.")


def adopt(fact: entries.Entry, session: Session, run: Run | None) -> None:
    """A wake-up, a person's message or "Try again" in a task's own session goes on with that task."""
    if not (run and session.background and isinstance(fact, entries.RunStarted)):
        return
    task = (
        Task.objects.select_for_update()
        .filter(pk=session.pk, run__isnull=False)
        .exclude(status=Status.COMPLETED)
        .first()
    )
    if task is None or branches.state(session).only_compacts:
        return
    if not task.is_open:
        lifecycle.reopen(task, session)
        task.since = run.entries.get(pk=run.pk).number - 1
    task.status, task.pause_reason, task.run = Status.RUNNING, "", run
    task.save()
    task.runs.add(run)


def mirror(run: Run) -> None:
    if run.status == Status.PAUSED:
        for task in Task.objects.select_for_update().under_way().filter(run=run):
            was, task.status, task.pause_reason = task.status, Status.PAUSED, run.pause_reason
            task.save(update_fields=["status", "pause_reason"])
            for hook in hooks.paused if was != Status.PAUSED else ():
                hook(task)
    else:
        Task.objects.filter(run=run, status=Status.PAUSED).update(status=Status.RUNNING, pause_reason="")


def let_go(session: Session) -> None:
    """Its tasks go with it."""
    for task in Task.objects.select_for_update().filter(session=session):
        release_dependents(task)


def release_dependents(task: Task) -> None:
    """Before a task is deleted, since they could never have its result."""
    for waiting in task.dependents.filter(status=Status.QUEUED).values_list("pk", flat=True):
        if (found := lifecycle.locked(waiting)) and found[1].status == Status.QUEUED:
            lifecycle.end(found[1], work.End("cancelled", error=_DELETED))
