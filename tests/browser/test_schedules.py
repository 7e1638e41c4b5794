from playwright.sync_api import expect

from playhead.testing import calls, says
from tests.sdk.helpers import results


def test_a_task_is_scheduled_fired_approved_from_the_inbox_and_read(page, workbench, server):
    workbench.new_session(server, tools=["deploy"])
    server.script(calls("deploy", target="staging"), says("Staging is up to date."))
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    page.goto(f"{workbench.url}/schedules")
    page.get_by_role("link", name="Make one").click()

    times, cron = page.locator("#times"), page.get_by_label("Cron expression")
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Tokyo")
    page.get_by_role("button", name="Nightly").click()
    expect(times.get_by_role("listitem")).to_contain_text(["at 03:00 JST"] * 5)
    page.get_by_label("What to do").fill("Deploy to staging")
    cron.fill("30 25 29 2 *")
    expect(times).to_contain_text("The hour field cannot be '25'")
    cron.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The hour field")
    cron.fill("30 2 29 2 *")
    expect(times).to_contain_text("At 02:30 on February 29")
    page.get_by_role("button", name="Save").click()

    history = page.get_by_role("list", name="History")
    page.get_by_role("button", name="Run now").click()
    expect(history).to_contain_text("Needs you")
    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()

    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_role("article")).to_contain_text("Completed")
    page.wait_for_load_state()
    page.get_by_role("button", name="Disable").press("Enter")
    expect(page.get_by_role("button", name="Enable")).to_be_focused()
    page.get_by_role("article").get_by_role("link", name="Deploy to staging").click()
    history.get_by_role("link").click()
    expect(page.locator("#transcript")).to_contain_text("Staging is up to date.")
    assert results(server.requests[-1]) == ["Uploading to staging\nDeployed."]
