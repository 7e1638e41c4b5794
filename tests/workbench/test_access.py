"""Every route is tried by the same people, so a new one fails here until it has a rule."""

import re

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.contrib.contenttypes.models import ContentType
from django.urls import URLResolver, get_resolver

from apps.accounts.models import ApiToken
from apps.audit.models import Event
from apps.sessions.models import Session
from playhead.testing import calls, says
from tests.processes import PATIENCE
from tests.workbench.access import accounts, approvals, audit, cron, mcp, skills, tasks, usage, webhooks, workspaces
from tests.workbench.helpers import Api, refusal, rows
from workbench.asgi import application

PUBLIC = {"/healthz", "/accounts/login", "/accounts/logout", "/accounts/inactive", "/accounts/link/{}", "/admin/login/"}
NOTHING_THERE = {"/api/v1/", "/admin/{}", "/admin/r/{}/{}/"}
PUBLIC |= accounts.PUBLIC | webhooks.PUBLIC
APPS = (accounts, audit, usage, approvals, cron, mcp, skills, tasks, webhooks, workspaces)
FOR_ADMINS = (
    "/api/v1/audit",
    "/admin/audit/",
    "/admin/agents/price/",
    "/admin/agents/grant/",
    "/api/v1/grants",
    *(r for app in APPS for r in app.FOR_ADMINS),
)
FOR_ANYONE_SIGNED_IN = {
    *(route for app in APPS for route in app.FOR_ANYONE_SIGNED_IN),
    *("/", "/setup", "/setup/models", "/setup/demo", "/sessions", "/sessions/new", "/sessions/import"),
    *("/accounts/password", "/accounts/password/set", "/api-docs", "/api/v1/publishing"),
    *("/admin/", "/admin/logout/", "/admin/password_change/", "/admin/password_change/done/"),
    *("/admin/autocomplete/", "/admin/jsi18n/", "/admin/{}/"),
    *(f"/admin/{m}/{add}" for m in ("agents/agent", "agents/provider", "accounts/apitoken") for add in ("", "add/")),
    *(f"/api/v1/{name}" for name in ("providers", "agents", "sessions", "runs", "generations", "openapi.json")),
    *(f"/api/v1/{name}" for name in ("replays", "blames", "cases", "checks", "sessions/import", "prices", "prices/{}")),
}
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def routes(patterns=None, prefix="/"):
    """Each URL pattern, with {} for its arguments."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + re.sub(r"\(\?P<.*?\)|<.*?>", "{}", str(pattern.pattern)).strip("^$")
        yield from routes(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


@pytest.fixture
def urls(api, provider, agent, session, paused, server, work):
    """Each route, with a URL that leads to something of the owner's."""
    api.patch(f"/sessions/{session['id']}", title="Private")
    api.patch(f"/agents/{agent['id']}", name="Private")
    api.patch(f"/providers/{provider['id']}", name="Private")
    call, outcome = api.generations(paused)[0]["id"], {"kind": "calls", "tool": "ask"}
    server.respond = lambda request: calls("ask") if "brief" in request.text else says("No.")
    replay = api.make(f"/generations/{call}/replays", instructions="Private")["id"]
    blame = api.make(f"/generations/{call}/blames", outcome=outcome, within=["instructions"])["id"]
    case = api.make("/cases", generation=call, expectations=[outcome], name="Private")["id"]
    check = api.make("/checks", agent=agent["id"], samples=1)["id"]
    other = api.make("/sessions", agent=agent["id"])
    api.upload(other, {"private.txt": b"Private"})
    with_file = api.entries(other)[1]
    work()
    answered = api.make("/sessions", agent=agent["id"])
    server.script(calls("lookup_order", order=1042))
    api.send(answered, "Look it up")
    work()
    result = next(entry for entry in api.entries(answered) if entry["type"] == "call_answered")
    arguments = {where: ids for app in APPS for where, ids in app.arguments(api, agent, session, paused).items()}
    arguments |= {
        r"/(replays|jobs)/": [replay, api.read(f"/replays/{replay}")["samples"][0]["id"]],
        r"/spans/": [session["id"], call],
        r"/prices?/": [api.make("/prices", model="scripted", input=1, output=2)["id"]],
        r"/grants?/": [api.make("/grants", kind="tool", value="ask")["id"]],
        r"/blames/": [blame, 0],
        r"/cases/": [case],
        r"/checks/": [check],
        r"/providers?/": [provider["id"]],
        r"/(agents|agent)/{}": [agent["id"], 1],
        r"^/entries/{}/output": [result["id"]],
        r"/entries/{}/files/": [with_file["id"], with_file["files"][0]["digest"]],
        r"/entries/{}": [session["id"], api.entries(session)[1]["id"]],
        r"/sessions/": [session["id"], api.entries(session)[-1]["id"]],
        r"/runs/": [paused["id"], paused["suspended"][0]["id"]],
        r"/generations/": [call],
        r"/apitoken/": [ApiToken.objects.get().pk],
        r"/event/": [Event.objects.first().pk],
        r"/admin/r/": [ContentType.objects.get_for_model(Session).pk, session["id"]],
        r"/admin/{}/": ["agents"],
        r"": ["nothing"],
    }
    return {
        route: route.format(*next(values for where, values in arguments.items() if re.search(where, route)))
        for route in routes()
    }


def private(urls):
    shared = PUBLIC | NOTHING_THERE | FOR_ANYONE_SIGNED_IN
    return {route: url for route, url in urls.items() if route not in shared and not route.startswith(FOR_ADMINS)}


def test_without_a_sign_in_nothing_is_served(client, urls):
    before = rows()
    for route in urls.keys() - PUBLIC - {"/api/v1/"}:
        for method in METHODS:
            response = client.generic(method, urls[route])
            if route.startswith("/api/"):
                assert refusal(response) == (401, "not_authenticated"), route
            else:
                assert response.status_code == 302, route
                assert "/login" in response.url or route == "/admin/logout/", route
    assert rows() == before


@pytest.mark.parametrize("is_admin", [False, True], ids=["member", "admin"])
def test_another_persons_objects_are_not_found(client_for, urls, member, is_admin):
    member.is_admin = is_admin
    member.save()
    api, pages = Api(member), client_for(member)
    before = rows()

    for route, url in (private(urls) | {route: urls[route] for route in NOTHING_THERE}).items():
        send = api.request if route.startswith("/api/") else lambda *request: pages.generic(*request)
        answers = [send(method, url) for method in METHODS]
        # The admin sends an object's bare URL on to its change page without looking it up.
        statuses = {answer.status_code for answer in answers if answer.get("location") != f"{url}change/"}
        assert statuses - {405} == {404} or not statuses, route
    assert rows() == before

    for route in FOR_ANYONE_SIGNED_IN:
        response = api.get(urls[route]) if route.startswith("/api/") else pages.get(urls[route], follow=True)
        assert response.status_code < 500, route
        assert b"Private" not in response.content, route
    for route in filter(lambda route: route.startswith(FOR_ADMINS) and not is_admin, urls):
        response = api.get(urls[route]) if route.startswith("/api/") else pages.get(urls[route], follow=True)
        assert response.status_code == 403, route


def test_the_owner_finds_each_of_them(api, pages, urls):
    for route, url in private(urls).items():
        response = api.get(url) if route.startswith("/api/") else pages.get(url, follow=True)
        assert response.status_code in (200, 405), route


def test_another_persons_object_cannot_be_referred_to(client_for, member, provider, agent, session):
    api = Api(member)

    assert refusal(api.post("/agents", name="A", provider=provider["id"], model="m")) == (400, "provider")
    assert refusal(api.post("/sessions", agent=agent["id"])) == (400, "agent")
    assert client_for(member).post("/sessions/new", {"agent": agent["id"], "input": "Hi"}).status_code == 400
    assert api.all(f"/sessions?agent={agent['id']}") == []


def test_every_page_needs_its_csrf_token(client_for, owner, urls):
    pages = client_for(owner, enforce_csrf_checks=True)

    assert {pages.post(url).status_code for route, url in urls.items() if not route.startswith("/api/")} == {403}


def test_a_form_from_another_port_is_refused_even_with_the_token(client_for, owner, settings):
    pages = client_for(owner, enforce_csrf_checks=True, headers={"host": "localhost:8420"})
    form = {"csrfmiddlewaretoken": pages.get("/setup").cookies[settings.CSRF_COOKIE_NAME].value}

    assert pages.post("/setup/demo", form, headers={"origin": "http://localhost:3000"}).status_code == 403
    assert pages.post("/setup/demo", form, headers={"origin": "http://localhost:8420"}).status_code == 302


def test_a_cookie_does_not_open_the_api(pages):
    assert refusal(pages.get("/api/v1/agents")) == (401, "not_authenticated")


@pytest.mark.parametrize("path", ["/", "/healthz", "/api/v1/agents", "/static/admin/css/base.css"])
def test_a_foreign_host_name_is_refused(client, path):
    response = client.get(path, headers={"host": "other.invalid"})

    assert response.status_code == 400
    assert b"PLAYHEAD_ALLOWED_HOSTS" in response.content


def test_a_socket_opens_only_for_the_owner_on_the_sites_own_pages(client, client_for, pages, member, session):
    @async_to_sync
    async def opens(who, path=f"/ws/sessions/{session['id']}", host="localhost:8420", origin="http://localhost:8420"):
        cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in who.cookies.items())
        headers = {b"host": host.encode(), b"origin": origin.encode(), b"cookie": cookies.encode()}
        socket = WebsocketCommunicator(application, path, headers=[header for header in headers.items() if header[1]])
        connected, _ = await socket.connect(PATIENCE)
        await socket.disconnect(timeout=PATIENCE)
        return connected

    assert opens(pages)
    assert not opens(client)
    assert not opens(client, "/ws/sessions")
    assert not opens(client_for(member))
    assert not opens(pages, "/ws/nothing")
    assert not any(opens(pages, origin=origin) for origin in ("", "null", "http://localhost:3000", "http://["))
    assert not opens(pages, host="other.invalid", origin="http://other.invalid")
