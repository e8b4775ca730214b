"""The README and docs/ are true. The examples that need PyTorch or Dask run in tests/frameworks."""

import re

import pytest

from support.manual import PAGES, ROOT, Page

each_page = pytest.mark.parametrize("page", PAGES, ids=str)


def runs_of(page):
    if page.needs_gpu:
        yield pytest.param(page, marks=pytest.mark.emulator if page.needs_emulator else pytest.mark.cuda)
    elif not page.needs_framework:
        yield page
    if "DeviceType.gpu" in page.text:  # `thor.physical` has the CPU stand in for a missing GPU.
        yield pytest.param(page, marks=pytest.mark.cuda)


@pytest.mark.filterwarnings("ignore:No GPU was found")
@pytest.mark.parametrize("page", [run for page in PAGES if page.examples for run in runs_of(page)], ids=str)
def test_the_examples_run_and_print_what_they_claim(page, tmp_path, monkeypatch):
    page.run(tmp_path, monkeypatch)


@each_page
def test_no_example_escapes_being_run(page):
    assert {block.language for block in page.blocks} <= {"python", "sh", "text", "cpp", "json", ""}
    assert all(block.quoted_file for block in page.blocks if block.language == "cpp")
    assert not (page.needs_gpu and page.needs_framework), "Those libraries refuse the emulated driver."


@each_page
def test_quotations_are_in_the_source(page):
    for block in filter(lambda block: block.quoted_file, page.blocks):
        quotation, source = block.text.partition("\n")[2], block.quoted_file.read_text()
        assert " ".join(quotation.split()) in " ".join(source.split()), f"{page}:{block.line}"


@each_page
def test_links_lead_somewhere(page):
    def resolves(target):
        path, _, anchor = target.partition("#")
        file = page.path.parent / path if path else page.path
        return file.exists() and (not anchor or anchor in Page(file).anchors())

    targets = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]+`", "code", page.prose))
    assert [target for target in targets if not resolves(target)] == []


@each_page
def test_the_files_and_make_targets_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:src|kernels|bindings|tests|tools|benchmarks|examples|docker)/[\w./]+)`", page.prose)
    assert [path for path in paths if "NN" not in path and not (ROOT / path).exists()] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z][\w-]+)(?=[` ]*(?:`|#|[A-Z]|$))", page.text, re.MULTILINE)) <= {*targets}


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert [str(page) for page in others if f"(docs/{page}" not in readme.text] == []


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1 + 1)  # Prints: 3\n```",
        "```python\nprint('a b c')\n```\n\n```text\na … d\n```",
        "```sh\nthor no-such-command\n```",
    ],
)
def test_a_false_example_fails(text, tmp_path, monkeypatch):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        Page(tmp_path / "page.md").run(tmp_path, monkeypatch)
