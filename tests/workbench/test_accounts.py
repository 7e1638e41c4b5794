"""Signing in, tokens, secrets and the audit record."""

import logging
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from apps.accounts import services
from apps.accounts.models import ApiToken, SignInLink
from apps.audit.models import AppendOnlyError, Event
from playhead.testing import ScriptedServer, says
from tests.workbench.helpers import KEY, Api, refusal, rows

PASSWORD = "a long enough phrase"


def is_signed_in(client):
    return client.get("/setup").status_code == 200


def test_a_link_signs_in_once(client, owner):
    link = services.create_sign_in_path(owner)
    assert link.rpartition("/")[2] not in repr(rows())

    assert client.head(link).status_code == 405  # A preview of the link must not use it up.
    client.get(link)

    assert is_signed_in(client)
    assert b"used already" in (second := Client()).get(link, follow=True).content
    assert not is_signed_in(second)
    assert [event.action for event in Event.objects.all()[:2]] == ["user.sign_in_refused", "user.signed_in"]


def test_a_link_expires_after_a_day(client, owner):
    link = services.create_sign_in_path(owner)
    SignInLink.objects.update(created_at=timezone.now() - timedelta(hours=25))

    client.get(link)

    assert not is_signed_in(client)


def test_a_disabled_person_has_no_way_in(client, client_for, member):
    link, api, pages = services.create_sign_in_path(member), Api(member), client_for(member)
    member.is_active = False
    member.save()

    client.get(link)

    assert not is_signed_in(client)
    assert not is_signed_in(pages)
    assert refusal(api.get("/agents")) == (401, "authentication_failed")


def test_a_password_is_set_changed_and_used(pages):
    def sign_in(password):
        return pages.post("/accounts/login", {"login": "Owner@localhost", "password": password}, follow=True)

    assert pages.get("/admin/password_change/", follow=True).redirect_chain[-1][0] == "/accounts/password/set"
    assert b"too short" in pages.post("/accounts/password/set", {"password1": "abc", "password2": "abc"}).content
    first = {"password1": PASSWORD + "?", "password2": PASSWORD + "?"}
    assert pages.post("/accounts/password/set", first, follow=True).status_code == 200
    change = {"password1": PASSWORD, "password2": PASSWORD}
    assert pages.post("/accounts/password", change | {"oldpassword": "wrong"}).status_code == 200
    assert pages.post("/accounts/password", change | {"oldpassword": PASSWORD + "?"}).status_code == 302
    assert pages.get("/accounts/logout").status_code == 200
    assert is_signed_in(pages)

    pages.post("/accounts/logout")
    assert b"not correct" in sign_in(PASSWORD + "?").content
    assert not is_signed_in(pages)
    sign_in(PASSWORD)

    assert is_signed_in(pages)
    assert Event.objects.filter(action="user.password_changed").count() == 2
    assert PASSWORD not in repr(rows())


def test_guessing_passwords_is_slowed_down(client, owner):
    owner.set_password(PASSWORD)
    owner.save()

    for password in ["wrong"] * 6 + [PASSWORD]:
        response = client.post("/accounts/login", {"login": owner.email, "password": password})

    assert b"Too many" in response.content
    assert not is_signed_in(client)


def test_a_token_is_kept_hashed_and_can_be_revoked(api, pages):
    assert api.token not in repr(rows())
    assert api.get("/agents").status_code == 200

    pages.post(f"/admin/accounts/apitoken/{ApiToken.objects.get().pk}/delete/", {"post": "yes"})

    assert refusal(api.get("/agents")) == (401, "authentication_failed")
    assert Event.objects.first().action == "token.revoked"


def test_a_key_is_shown_stored_and_logged_nowhere(api, pages, server, provider, session, talk, work, caplog):
    caplog.set_level(logging.DEBUG)
    server.api_key = KEY
    answers = [api.patch(f"/providers/{provider['id']}", api_key=KEY)]
    assert talk(session, "Hi", says("Hello"))["status"] == "completed"
    server.api_key = "another"  # Its refusal quotes the key that it was given.
    refused = api.send(session, "Again")
    work()
    assert api.settled(refused)["error"]["code"] == "auth_error"

    own, form = f"/sessions/{session['id']}", f"/admin/agents/provider/{provider['id']}/change/"
    answers += map(api.get, ["/providers", "/runs", "/generations", "/audit", f"{own}/entries"])
    answers += [pages.get(own), pages.get(form), pages.post(form, {"name": "", "api_key": KEY})]
    for id in [generation["id"] for generation in api.all("/generations")]:
        answers += [api.get(f"/generations/{id}/{view}") for view in ("request", "response", "context")]
        answers += [pages.get(f"{own}/inspector?call={id}&tab={tab}&raw=1") for tab in ("request", "response")]

    assert {answer.status_code for answer in answers} == {200}
    assert not any(KEY.encode() in answer.content for answer in answers)
    assert KEY not in repr(rows()) + caplog.text


def test_a_kept_key_does_not_follow_a_changed_address(api, pages, server):
    provider = api.make("/providers", name="Mine", base_url=server.url, api_key=KEY)
    path, page = f"/providers/{provider['id']}", f"/admin/agents/provider/{provider['id']}/change/"
    with ScriptedServer() as other:
        form = {"name": "Mine", "kind": "openai", "base_url": other.url}

    assert refusal(api.patch(path, base_url=form["base_url"])) == (400, "api_key")
    assert refusal(api.patch(path, base_url=form["base_url"], api_key=None)) == (400, "api_key")
    assert b"enter the key again" in pages.post(page, form).content
    assert api.patch(path, base_url=server.url + "/").json() == provider
    assert pages.post(page, form | {"remove_key": "on"}).status_code == 302
    assert api.read(path) == provider | {"base_url": form["base_url"], "has_api_key": False}


def test_the_audit_record_can_only_be_added_to(pages):
    event, before = Event.objects.first(), rows()

    for change in (event.save, event.delete, Event.objects.all().delete, lambda: Event.objects.update(action="x")):
        with pytest.raises(AppendOnlyError):
            change()
    for view in ("add", f"{event.pk}/change", f"{event.pk}/delete"):
        assert pages.post(f"/admin/audit/event/{view}/", {"post": "yes"}).status_code == 403
    assert pages.get("/admin/audit/event/").status_code == 200
    assert rows() == before
