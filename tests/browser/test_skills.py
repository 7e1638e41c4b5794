from playwright.sync_api import expect


def test_a_folder_of_skills_is_uploaded_with_its_subfolders(page, workbench, tmp_path):
    for path, text in {
        "notes/SKILL.md": "---\nname: notes\ndescription: Writes notes.\n---\nBe brief.",
        "notes/refs/style guide.md": "Short lines.",
        "notes/refs/empty.py": "",
        "broken/SKILL.md": "No front matter.",
    }.items():
        (file := tmp_path / "My skills" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    page.goto(f"{workbench.url}/admin/skills/skill/")

    page.get_by_role("link", name="Upload skills").click()
    page.get_by_label("Or a folder").set_input_files(tmp_path / "My skills")
    page.get_by_role("button", name="Upload").click()

    expect(page.get_by_text("My skills/broken/SKILL.md was left out")).to_be_visible()
    page.get_by_role("link", name="notes").click()
    expect(page.get_by_text("refs/style guide.md")).to_be_visible()
