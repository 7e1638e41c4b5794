"""A workflow's steps in the admin: numbered groups of fields, stored as one list."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from apps.accounts.models import User, signed_in
from apps.accounts.owned_admin import OwnedAdmin
from apps.agents.models import Agent
from apps.common.text import as_typed
from apps.tasks import services
from apps.tasks.models import MAX_STEPS, StepSpec, Workflow

_NUMBERS = range(1, MAX_STEPS + 1)
_SPARE = 3


def _fields() -> dict[str, forms.Field]:
    return {
        "agent": forms.ModelChoiceField(Agent.objects.none(), label="Agent", required=False),
        "prompt": forms.CharField(
            label="Prompt",
            required=False,
            widget=forms.Textarea(attrs={"rows": 3, "class": "vLargeTextField"}),
            help_text="{{input}} stands for the task's input. Empty both fields to remove the step.",
        ),
        "pause": forms.BooleanField(label="Wait for me before this step", required=False),
    }


_StepFields: Any = type(
    "StepFields", (forms.Form,), {f"{key}_{n}": field for n in _NUMBERS for key, field in _fields().items()}
)


class WorkflowForm(forms.ModelForm[Workflow], _StepFields):  # type: ignore[misc]
    user: User
    """Set by the admin, which makes a subclass for each request."""

    class Meta:
        model = Workflow
        fields = ["name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for number in _NUMBERS:
            agent: Any = self.fields[f"agent_{number}"]
            agent.queryset = Agent.objects.visible_to(self.user)
        for number, step in enumerate(self.instance.steps, 1):
            self.initial.update({f"{key}_{number}": value for key, value in step.items()})

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        self.steps: list[StepSpec] = []
        for number in _NUMBERS:
            agent, prompt, pause = (self.cleaned_data[f"{key}_{number}"] for key in _fields())
            if agent and prompt:
                self.steps.append(StepSpec(agent=str(agent.pk), prompt=as_typed(prompt), pause=pause))
            elif agent or prompt:
                self.add_error(f"{'prompt' if agent else 'agent'}_{number}", "A step needs an agent and a prompt.")
        if not (self.steps or self.errors):
            self.add_error("prompt_1", "A workflow needs a step.")


@admin.register(Workflow)
class WorkflowAdmin(OwnedAdmin[Workflow]):
    form = WorkflowForm
    list_display = ["name", "length"]

    @admin.display(description="steps")
    def length(self, workflow: Workflow) -> int:
        return len(workflow.steps)

    def get_form(self, request: HttpRequest, obj: Workflow | None = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.user = signed_in(request)
        return form

    def get_fieldsets(self, request: HttpRequest, obj: Workflow | None = None) -> Any:
        used = len(obj.steps) if obj else 0
        steps = [
            (f"Step {n}", {"classes": ["collapse"] * (n > max(used, 2)), "fields": [f"{key}_{n}" for key in _fields()]})
            for n in _NUMBERS[: used + _SPARE]
        ]
        return [
            (None, {"description": "Its steps run on one transcript. Save to get more.", "fields": ["name"]}),
            *steps,
        ]

    def save_model(self, request: HttpRequest, obj: Workflow, form: WorkflowForm, change: bool) -> None:
        obj.steps = form.steps
        if not change:
            obj.owner = signed_in(request)
        services.save_workflow(obj, by=signed_in(request))

    def delete_model(self, request: HttpRequest, obj: Workflow) -> None:
        services.delete_workflow(obj, by=signed_in(request))
