from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core.exceptions import PreconditionFailed
from google.cloud.storage import Blob, Bucket

from burnish.cloud.gcs import GcsStore
from burnish.cloud.unattended.lease import CycleRequest, Leases
from conftest import as_json, burnish, error_of
from scripted import FLAWED


def test_create_if_absent_and_compare_and_swap(bucket):
    store = GcsStore(f"{bucket}/a/prefix/")
    assert store.read("k") is None
    assert store.swap("k", None, b"1")
    assert not store.swap("k", None, b"2")
    assert not store.swap("k", b"0", b"2")
    assert not store.swap("other", b"1", b"2")
    assert store.swap("k", b"1", b"2")
    assert store.read("k") == b"2"
    assert store.locate("k") == f"{bucket}/a/prefix/k"


def test_names_are_those_directly_under_a_folder(bucket):
    store = GcsStore(bucket)
    for key in ("c/2/x.json", "c/1/y/z.json", "c/0.json", "cc/9.json"):
        store.swap(key, None, b"{}")
    assert store.names("c") == ["0.json", "1", "2"]
    assert store.names("none") == []


def test_no_concurrent_update_is_lost(bucket):
    GcsStore(bucket).swap("list", None, b"start")

    def append(number):
        store = GcsStore(bucket)
        while not store.swap("list", seen := store.read("list"), seen + b" %d" % number):
            pass

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(18)))
    assert sorted(map(int, GcsStore(bucket).read("list").split()[1:])) == list(range(18))


def test_a_refusal_after_our_own_retried_write_is_a_success(bucket, monkeypatch):
    upload = Blob.upload_from_string

    def reply_lost(*args, **kwargs):
        upload(*args, **kwargs)
        raise PreconditionFailed("the retry found an object")

    monkeypatch.setattr(Blob, "upload_from_string", reply_lost)
    assert GcsStore(bucket).swap("k", None, b"ours")


def test_the_command_line_works_on_a_bucket(desk, bucket, monkeypatch):
    desk.configure(promotion="auto")
    monkeypatch.setenv("BURNISH_STORE", bucket)
    assert desk.cycle()["outcome"] == "promoted"

    status = as_json("status")
    assert (status["version"], status["lease"]["state"]) == (2, "finished")
    assert [cycle["outcome"] for cycle in status["cycles"]] == ["promoted"]
    assert as_json("golden", "list")["cases"]
    assert "00000001.json" in GcsStore(bucket).names("golden")
    assert burnish("prompt", "rollback").exit_code == 0
    assert as_json("prompt", "show")["text"] == FLAWED
    assert not (desk.folder / ".burnish/prompts").exists()


def test_a_command_does_not_start_a_cycle_beside_the_functions(desk, bucket):
    desk.configure(store=bucket)
    Leases(GcsStore(bucket)).take(None, "tick", CycleRequest())
    assert "Another cycle" in error_of("cycle")


@pytest.mark.parametrize(("store", "code", "cause"), [("s3://b/p", 2, "gs://BUCKET"), ("gs://missing", 3, "doctor")])
def test_a_wrong_store_is_named(desk, bucket, store, code, cause):
    desk.configure(store=store)
    message = error_of("prompt", "show", code=code)
    assert store in message
    assert cause in message


@pytest.fixture
def noncurrent(bucket, monkeypatch):
    """Stands in for a versioned bucket's noncurrent generations, since the emulator cannot delete one alone."""
    kept = {}
    upload, listing, delete = Blob.upload_from_string, Bucket.list_blobs, Bucket.delete_blob

    def keep(blob):
        if blob:
            blob._properties["timeDeleted"] = "2024-01-01T00:00:00.000Z"
            kept[blob.name, blob.generation] = blob, blob.download_as_bytes()

    def replace(blob, *args, **kwargs):
        keep(blob.bucket.get_blob(blob.name))
        upload(blob, *args, **kwargs)

    def list_blobs(self, prefix, versions=False, **kwargs):
        live = listing(self, prefix=prefix, **kwargs)
        return [*live, *(blob for blob, _ in kept.values() if blob.name.startswith(prefix))] if versions else live

    def delete_blob(self, name, generation=None):
        if not kept.pop((name, generation), None):
            keep(None if generation else self.get_blob(name))
            delete(self, name)

    monkeypatch.setattr(Blob, "upload_from_string", replace)
    monkeypatch.setattr(Bucket, "list_blobs", list_blobs)
    monkeypatch.setattr(Bucket, "delete_blob", delete_blob)
    return kept


def test_a_deleted_key_leaves_no_generation(bucket, noncurrent):
    store = GcsStore(f"{bucket}/p")
    for key in ("c/1/y/z.json", "c/1/y/z.json.txt", "cc/9.json"):
        store.swap(key, None, b"1")
    store.swap("c/1/y/z.json", b"1", b"2")
    assert (store.keys("c"), len(noncurrent)) == (["c/1/y/z.json", "c/1/y/z.json.txt"], 1)

    store.delete("c/1/y/z.json")
    store.delete("absent")
    assert (store.keys(), noncurrent) == (["c/1/y/z.json.txt", "cc/9.json"], {})


def test_an_erased_user_is_in_no_generation(desk, bucket, noncurrent):
    desk.configure(store=bucket)
    cases = [{"question": "Is a quokka allowed?", "user": "leaver"}, {"question": "Which printer?", "user": "other"}]
    as_json("golden", "import", desk.write("mined.json", cases))
    as_json("golden", "add", "Which laptop?")

    # Two versions, and the note of which is the newest.
    assert as_json("golden", "remove", "--user", "leaver")["earlier_copies_deleted"] == 3
    store = GcsStore(bucket)
    assert b"quokka" not in b"".join([*map(store.read, store.keys()), *(data for _, data in noncurrent.values())])
    assert [case["question"] for case in as_json("golden", "list")["cases"]] == ["Which printer?", "Which laptop?"]
