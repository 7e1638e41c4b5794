from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import ProtectedError

from apps.accounts.models import User
from apps.agents import extensions, validation
from apps.agents.demo import desk
from apps.agents.models import Agent, ApprovalMode, Guardrail, Kind, Provider, Revision
from apps.audit import services as audit
from apps.common.errors import Conflict


@transaction.atomic
def save_provider(provider: Provider, *, api_key: str | None = None, by: User) -> Provider:
    """None keeps the stored key, and "" removes it."""
    action = "provider.created" if provider._state.adding else "provider.changed"
    validation.prepare_provider(provider, api_key)
    provider.full_clean()
    provider.save()
    details = {"name": provider.name, "base_url": provider.base_url, "key_changed": api_key is not None}
    audit.record(action, actor=by, target=provider, **details)
    return provider


@transaction.atomic
def save_agent(agent: Agent, *, by: User) -> Agent:
    """Save the agent, as a new revision if anything has changed."""
    agent.full_clean()
    for field in ("tools", "mcp_servers", "skills", "guardrails", "handoffs", "agent_tools", "task_agents"):
        setattr(agent, field, list(dict.fromkeys(map(str, getattr(agent, field)))))
    validation.check_agent(agent)
    stored = Agent.objects.select_for_update().filter(pk=agent.pk).first()
    before, after = stored.configuration() if stored else {}, agent.configuration()
    agent.revision = stored.revision if stored else 0
    if changed := [name.removesuffix("_id") for name in after if after[name] != before.get(name)]:
        agent.revision += 1
        agent.save()
        Revision.objects.create(agent=agent, number=agent.revision, author=by, **after)
        action, details = ("agent.changed", {"changed": changed}) if stored else ("agent.created", {})
        audit.record(action, actor=by, target=agent, name=agent.name, revision=agent.revision, **details)
    return agent


@transaction.atomic
def restore(revision: Revision, *, by: User) -> Agent:
    """Make the agent what it was then, as a new revision. History is never rewritten."""
    agent = Agent.objects.select_for_update().filter(pk=revision.agent_id).first()
    refusal = f"Revision {revision.number} cannot be restored"
    if agent is None or revision.provider_id is None:
        raise Conflict(f"{refusal}: its {'provider' if agent else 'agent'} has been deleted.")
    if revision.configuration() == agent.configuration():
        raise Conflict(f"The agent is already the same as revision {revision.number}.")
    for name, value in revision.configuration().items():
        setattr(agent, name, value)
    try:
        save_agent(agent, by=by)
    except ValidationError as error:
        raise Conflict(f"{refusal}. {' '.join(error.messages)}") from None
    details = {"name": agent.name, "revision": agent.revision, "restored": revision.number}
    audit.record("agent.restored", actor=by, target=agent, **details)
    return agent


@transaction.atomic
def save_guardrail(guardrail: Guardrail, *, by: User) -> Guardrail:
    action = "guardrail.created" if guardrail._state.adding else "guardrail.changed"
    guardrail.full_clean()
    validation.check_guardrail(guardrail)
    guardrail.save()
    audit.record(action, actor=by, target=guardrail, name=guardrail.name, kind=guardrail.kind)
    return guardrail


def attached_to(target: Agent | Guardrail) -> list[Agent]:
    """The other agents that would be broken without it."""
    fields: list[extensions.Attached] = (
        ["handoffs", "agent_tools", "task_agents"] if isinstance(target, Agent) else ["guardrails"]
    )
    return list(
        dict.fromkeys(agent for field in fields for agent in extensions.users_of(field, target.pk) if agent != target)
    )


@transaction.atomic
def delete(target: Provider | Agent | Guardrail, *, by: User) -> None:
    noun = target._meta.verbose_name
    if not isinstance(target, Provider) and (agents := attached_to(target)):
        raise Conflict(f"This {noun} is used by agents ({len(agents)}). Take it out of their settings first.")
    if isinstance(target, Provider) and (agents := target.fallback_users()):
        raise Conflict(f"This provider is a fallback of agents ({len(agents)}). Take it out of their fallbacks first.")
    audit.record(f"{noun}.deleted", actor=by, target=target, name=target.name)
    try:
        target.delete()
    except ProtectedError as error:
        users = next(iter(error.protected_objects))._meta.verbose_name_plural
        raise Conflict(
            f"This {noun} is used by {users} ({len(error.protected_objects)}). Delete them, or move them to another."
        ) from None


@transaction.atomic
def add_first_agent(provider: Provider, model: str, *, by: User) -> Agent:
    """What the first-run form makes: the provider that it has checked, and a plain agent on it."""
    save_provider(provider, by=by)
    agent = Agent(
        owner=by, name="Assistant", provider=provider, model=model, instructions="You are a helpful assistant."
    )
    if Agent.objects.visible_to(by).filter(name=agent.name).exists():
        agent.name = f"Assistant on {model}"[:100]
    return save_agent(agent, by=by)


@transaction.atomic
def demo_agent(user: User) -> Agent:
    if agent := Agent.objects.visible_to(user).filter(provider__kind=Kind.DEMO).last():
        return agent
    provider = Provider.objects.visible_to(user).filter(kind=Kind.DEMO).first()
    agent = Agent(
        owner=user,
        name="Support desk",
        provider=provider or save_provider(Provider(owner=user, name="Scripted demo", kind=Kind.DEMO), by=user),
        model="scripted-demo",
        instructions=desk.INSTRUCTIONS,
        tools=[tool.name for tool in desk.TOOLS],
        approval_mode=ApprovalMode.NEVER,  # Its planted fault is a refund that nobody stops.
    )
    return save_agent(agent, by=user)
