import pytest

from airlock.contract.tenant_keys.databases import database_url
from airlock.domain.errors import UsageError
from airlock.loading import load_bundle, load_folder
from tests.support import shop
from tests.testbed import ROOT


def write(tmp_path, url, **files):
    return shop.write_tenant(
        tmp_path / "acme", {"tenant.yaml": {"databases": {"crm": url}}, "a.yaml": shop.AGENT} | files
    )


def test_the_shipped_examples_have_no_problems():
    assert {each.tenant.name: each.findings() for each in load_folder(ROOT / "contracts")} == {
        name: [] for name in ("invoices", "payables", "returns", "shop", "starter", "suppliers")
    }


def test_a_secret_stays_a_name_until_a_service_asks_for_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CRM_URL", "postgresql://me:hunter2@db/crm")
    write(tmp_path, "${CRM_URL}")

    (loaded,) = load_folder(tmp_path)

    assert "hunter2" not in repr(loaded.bundle)
    assert load_bundle(loaded.bundle).writable["crm"].resolve() == "postgresql://me:hunter2@db/crm"


def test_a_relative_path_is_relative_to_the_file_even_from_the_registry(tmp_path):
    folder = write(tmp_path, "sqlite:///crm.db")

    address = load_bundle(load_folder(tmp_path)[0].bundle).readable["crm"]

    assert database_url(address.resolve(), address.folder).database == str(folder / "crm.db")


def test_the_same_files_in_another_place_or_from_windows_are_the_same_revision(tmp_path):
    write(tmp_path / "one", "${CRM_URL}")
    for file in write(tmp_path / "two", "${CRM_URL}").iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))

    assert load_folder(tmp_path / "one")[0].bundle.digest() == load_folder(tmp_path / "two")[0].bundle.digest()


def test_an_agent_in_a_yml_file_is_not_passed_over_in_silence(tmp_path):
    write(tmp_path, "${CRM_URL}", **{"b.yml": shop.AGENT})

    with pytest.raises(UsageError, match=r"acme/b.yml:1: name it NAME.yaml"):
        load_folder(tmp_path)


def test_a_file_in_another_encoding_is_refused_with_the_line(tmp_path):
    (write(tmp_path, "${CRM_URL}") / "a.yaml").write_bytes("handles: [m]\nmission: café".encode("cp1252"))

    with pytest.raises(UsageError, match=r"acme/a.yaml:2: not UTF-8"):
        load_folder(tmp_path)
