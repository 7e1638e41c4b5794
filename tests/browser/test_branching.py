from playwright.sync_api import expect

from playhead.testing import Gate, calls, says
from tests.browser.actions import assert_equals_reloaded, send, wait_for_ending


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def shows(page, text):
    expect(page.locator("#transcript")).to_contain_text(text)
    expect(page.locator("#transcript > .ending:last-child")).to_be_attached()
    expect(button(page, "Send")).to_be_visible()


def test_attempts_are_made_and_switched_and_another_tab_follows(chat, context, server):
    server.script(says("First answer"), says("Second answer"), says("Other answer"))
    other = context.new_page()
    other.goto(chat.url)
    send(chat, "Hi")
    wait_for_ending(chat)

    button(chat, "Regenerate").click()
    shows(chat, "Second answer")
    expect(chat.locator(".attempts")).to_have_text("2 / 2")
    button(chat, "Previous attempt").press("Enter")
    shows(chat, "First answer")
    expect(button(chat, "Previous attempt")).to_be_focused()

    button(chat, "Edit").click()
    expect(chat.get_by_role("dialog").get_by_role("textbox")).to_have_value("Hi")
    chat.keyboard.type(" there")
    chat.keyboard.press("Control+Enter")
    shows(chat, "Other answer")
    assert server.requests[-1].items[0]["content"] == "Hi there"
    button(chat, "Previous attempt").click()

    for page in (chat, other):
        expect(page.locator(".attempts")).to_have_text(["1 / 2", "2 / 2"])
        assert_equals_reloaded(page)


def test_a_result_is_edited_and_a_refusal_keeps_what_was_typed(chat, server):
    server.script(calls("add", a=2, b=3), says("It is", gate := Gate(), " five."), says("It is six."))
    send(chat, "2 + 3?")
    gate.wait_reached()
    chat.locator("#transcript .call summary").click()
    button(chat, "Edit result").click()
    dialog = chat.get_by_role("dialog")
    dialog.get_by_role("textbox").fill("6")

    button(dialog, "Save and run").click()
    expect(dialog.get_by_role("alert")).to_contain_text("still working")
    gate.open()
    expect(chat.locator("#transcript .ending")).to_have_count(1)
    button(dialog, "Save and run").click()

    shows(chat, "It is six.")
    expect(chat.locator(".card.edit")).to_contain_text("Edited the result of add")
    assert server.requests[-1].items[-1]["output"] == "6"
    chat.locator("#transcript .call summary").click()
    assert_equals_reloaded(chat)


def test_a_fork_onto_another_agent_continues_and_links_back(chat, server, session, workbench):
    server.script(says("Original answer"), says("Forked answer"))
    workbench.new_session(server, name="Second opinion", model="other")
    send(chat, "Hi")
    wait_for_ending(chat)

    button(chat.locator(".message"), "Fork").click()
    chat.get_by_role("dialog").get_by_label("Agent").select_option(label="Second opinion · other")
    button(chat, "Create the fork").click()
    button(chat, "Continue").click()

    shows(chat, "Forked answer")
    expect(button(chat, "Continue")).to_be_hidden()
    assert server.requests[-1].json["model"] == "other"
    assert_equals_reloaded(chat)
    chat.get_by_role("link", name="Original", exact=True).click()
    shows(chat, "Original answer")


def test_a_switcher_stays_under_the_pointer(chat, server):
    server.script(says("One.\n\n" * 60), says("Two.\n\n" * 90))
    send(chat, "Hi")
    wait_for_ending(chat)
    button(chat, "Regenerate").click()
    shows(chat, "Two.")

    button(chat, "Previous attempt").click()

    shows(chat, "One.")
    expect(chat.locator(".attempts")).to_be_in_viewport()


def test_a_turn_leads_to_its_revision_which_can_be_restored(chat, server, session, workbench):
    server.script(says("Hello"))
    send(chat, "Hi")
    wait_for_ending(chat)
    agent = workbench.get(f"/sessions/{session}")["agent"]
    workbench.api.patch(f"/agents/{agent}", json={"instructions": "Be long."})

    chat.get_by_role("link", name="rev 1").click()
    button(chat, "Restore revision 1").click()

    expect(chat.get_by_role("heading", name="Revision 3")).to_be_visible()
    expect(chat.locator(".diff :is(del, ins)")).to_have_text(["Be long.", "Be brief."])
