import pytest

from gateway.knowledge.catalogue import Catalogue
from gateway.knowledge.folders import add_paths
from gateway.knowledge.ingest import Ingest
from gateway.store.store import open_store
from tests.documents import pdf
from tests.talk import count


@pytest.fixture
async def catalogue(store_url):
    async with open_store(store_url) as store:
        yield Catalogue(store.database)


@pytest.fixture
def write(tmp_path):
    def write(name, content="Some text."):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


async def add(catalogue, *paths, alias=None, **options):
    adding = Ingest(catalogue, "c", await catalogue.entries("c"), count, **options)
    await add_paths(adding, paths, alias, lambda done, total: None)
    return adding.report


@pytest.mark.both_stores
async def test_adding_again_updates_what_changed_and_nothing_else(catalogue, write):
    docs = write("docs/same.md").parent
    write("docs/edited.md"), write("docs/sub/gone.md"), write("docs/.git/config.txt"), write("docs/logo.png")
    assert list((await add(catalogue, docs, write("other.txt"))).skipped) == ["docs/logo.png"]
    before, revision = await catalogue.entries("c"), await catalogue.revisions()
    assert len((await add(catalogue, docs)).unchanged) == 3 and await catalogue.revisions() == revision

    write("docs/edited.md", "New text."), write("docs/新.md"), (docs / "sub/gone.md").unlink()
    report, after = await add(catalogue, docs), await catalogue.entries("c")
    assert (report.added, report.updated, report.removed) == (["docs/新.md"], ["docs/edited.md"], ["docs/sub/gone.md"])
    assert {name for name in after if after[name] == before.get(name)} == {"docs/same.md", "other.txt"}


async def test_a_file_keeps_its_name_when_it_is_added_by_itself(catalogue, write):
    await add(catalogue, write("docs/sub/a.md").parents[1])
    assert (await add(catalogue, write("docs/sub/a.md", "New."))).updated == ["docs/sub/a.md"]


@pytest.mark.both_stores
async def test_a_folder_that_has_moved_keeps_its_documents(catalogue, write, tmp_path):
    await add(catalogue, write("old/docs/a.md").parent)
    (tmp_path / "old").rename(tmp_path / "new")
    assert (await add(catalogue, tmp_path / "new/docs")).unchanged == ["docs/a.md"]
    assert (await catalogue.entries("c"))["docs/a.md"].origin == str(tmp_path / "new/docs/a.md")


async def test_another_folder_of_the_same_name_replaces_nothing(catalogue, write):
    write("one/docs/only.md")
    await add(catalogue, write("one/docs/a.md").parent)
    report = await add(catalogue, second := write("two/docs/a.md", "Other.").parent)
    assert "--as" in report.failed["docs/a.md"] and not report.removed
    await add(catalogue, second, alias="two")
    assert set(await catalogue.entries("c")) == {"docs/a.md", "docs/only.md", "two/a.md"}


async def test_bad_files_are_named_and_the_rest_go_in(catalogue, write):
    docs = write("docs/was-good.pdf", pdf("Text.")).parent
    await add(catalogue, docs)
    write("docs/was-good.pdf", b"%PDF-"), write("docs/big.txt", "x" * 9000), write("docs/scan.pdf", pdf("Text.", None))
    report = await add(catalogue, docs, docs / "missing.md", largest=8000)
    assert "corrupt" in report.failed["docs/was-good.pdf"] and "too large" in report.failed["docs/big.txt"]
    assert "No such file" in report.failed["missing.md"] and "1 of 2 pages" in report.warnings["docs/scan.pdf"]
    assert set(await catalogue.entries("c")) == {"docs/was-good.pdf", "docs/scan.pdf"}


async def test_a_folder_of_mixed_encodings_goes_in_with_a_second_run(catalogue, write):
    write("docs/new.txt", "手册")
    docs = write("docs/old.txt", "手册".encode("gbk")).parent
    assert list((await add(catalogue, docs)).failed) == ["docs/old.txt"]
    assert (await add(catalogue, docs, encoding="cp1252")).added == ["docs/old.txt"]
    assert (await add(catalogue, docs, encoding="gbk")).updated == ["docs/old.txt"]
    assert {row.text for row in await catalogue.rows("c", ["docs/new.txt", "docs/old.txt"])} == {"手册"}
    assert len((await add(catalogue, docs)).unchanged) == 2


async def test_what_a_file_is_read_without_is_reported(catalogue, write):
    report = await add(catalogue, write("a.html", "<p>Welcome.<p hidden>Old offer"))
    assert report.added == ["a.html"] and report.warnings == {"a.html": 'was read without the hidden text "Old offer"'}


async def test_a_file_that_was_emptied_is_removed_with_a_warning(catalogue, write):
    await add(catalogue, write("a.md"))
    report = await add(catalogue, write("a.md", ""))
    assert report.removed == ["a.md"] and "was removed" in report.warnings["a.md"]
