from playwright.sync_api import expect


def test_a_route_is_tried_from_the_docs_with_nothing_from_another_site(page, workbench):
    page.goto(f"{workbench.url}/api-docs#/audit/audit_list")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(workbench.api.headers["authorization"].removeprefix("Bearer "))
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()

    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text("token.created")
