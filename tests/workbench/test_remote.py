from tests.a2a_server import TOKEN, serving
from tests.workbench.helpers import refusal


def test_a_remote_agent_does_a_task_and_asks_in_the_inbox(api, pages, work, agent):
    with serving() as travel:
        url = f"{travel.url}/.well-known/agent-card.json"
        provider = api.make("/providers", name="Travel", kind="a2a", base_url=url, api_key=TOKEN)["id"]
        assert api.make(f"/providers/{provider}/test")["models"] == ["Travel desk"]
        fields = {"name": "Travel", "provider": provider, "model": "Travel desk"}
        assert "has its own instructions" in api.post("/agents", **fields, instructions="Be brief.").text
        fallback = {"provider": provider, "model": "any"}
        assert refusal(api.patch(f"/agents/{agent['id']}", fallbacks=[fallback])) == (400, "fallbacks")

        task = api.make("/tasks", agent=api.make("/agents", **fields)["id"], input="Please ask")
        work()
        (question,) = api.all("/approvals?status=pending")
        api.make(f"/approvals/{question['id']}/decision", decision="answer", output="Rome")
        work()

    assert (question["prompt"], api.read(f"/tasks/{task['id']}")["output"]) == ("Which city?", "Booked: Rome")
    assert "Booked: Rome" in pages.get(f"/sessions/{task['session']}").text
    file = b"".join(api.get(f"/sessions/{task['session']}/export"))
    assert TOKEN.encode() not in file
    assert api.request("POST", f"/sessions/import?agent={agent['id']}", file).status_code == 201
