import os
import subprocess
import time

import pytest
from pydantic import ValidationError

from portvakt.audit import shipping
from portvakt.audit.errors import ShippingError
from portvakt_policies.sections.audit import Audit
from tests.audit.support import audit, fill, open_log, tamper
from tests.support.needs import free_port, program

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "portvakt-test", "AWS_SECRET_ACCESS_KEY": "portvakt-test"}


def ship(log, **settings):
    return list(shipping.ship(log, Audit(**settings), CREDENTIALS).values())


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.jsonl"


def test_only_what_is_new_is_appended_and_bodies_stay_behind(log, copy, monkeypatch):
    monkeypatch.setattr(shipping, "MAX_BATCH_RECORDS", 2)
    fill(log, 5)
    assert ship(log, file=str(copy)) == [5]
    before = copy.read_bytes()
    assert ship(open_log(), file=str(copy)) == [0]
    log.rotate()
    assert ship(log, file=str(copy)) == [1]
    assert copy.read_bytes().startswith(before)
    assert b"notes" not in before
    assert b"kari" not in before
    key = audit("key", "--first").strip()
    assert "Verified 6 records, 6 without" in audit("verify", copy, "--copy", "--key", key)
    copy.write_bytes(copy.read_bytes().replace(b'"done"', b'"denied"', 1))
    assert "Record 0 was changed" in audit("verify", copy, "--copy", expect=1)


def test_the_command_ships_bodies_when_the_policy_asks(log, copy, tmp_path):
    fill(log, 2)
    policy = tmp_path / "policy.toml"
    policy.write_text(f"extends = 'desktop'\n[audit]\nfile = '{copy}'\nship_bodies = true\n")
    assert "Shipped 2 records" in audit("ship", "--policy", policy)
    assert b"/notes/1.md" in copy.read_bytes()
    assert "Verified 2 records." in audit("verify", copy, "--copy")
    assert "[audit]" in audit("ship", "--policy", "desktop", expect=1)


def test_a_batch_torn_anywhere_is_sent_again(log, copy):
    fill(log, 2)
    ship(log, file=str(copy), ship_bodies=True)
    start = copy.stat().st_size
    fill(log, 2)
    ship(log, file=str(copy), ship_bodies=True)
    whole = copy.read_bytes()
    braces = [end + 1 for end in range(start, len(whole)) if whole[end] in b"}\n"]
    for end in (start + 5, start + 50, *braces):
        copy.write_bytes(whole[:end])
        tamper(log, "UPDATE audit_shipments SET shipped = 2")
        assert ship(log, file=str(copy), ship_bodies=True) == [2]
        assert "Verified 4 records" in audit("verify", copy, "--copy")


def test_a_record_cannot_be_replaced_by_sending_it_again(log, copy):
    fill(log, 2)
    ship(log, file=str(copy))
    copy.write_bytes(copy.read_bytes() + copy.read_bytes().replace(b'"done"', b'"denied"'))
    assert "two versions" in audit("verify", copy, "--copy", expect=1)


def test_a_file_that_was_moved_away_starts_again(log, copy):
    fill(log, 2)
    ship(log, file=str(copy))
    copy.unlink()
    assert ship(log, file=str(copy)) == [2]


def test_a_copy_outlives_a_recovery(log, copy):
    fill(log, 3)
    old = audit("key").strip()
    ship(log, file=str(copy))
    tamper(log, "DELETE FROM audit_records")
    audit("recover")
    ship(open_log(), file=str(copy))
    assert "holds 2 logs" in audit("verify", copy, "--copy", expect=1)
    assert "Verified 3 records" in audit("verify", copy, "--copy", "--key", old)
    assert "Verified 1 record" in audit("verify", copy, "--copy", "--key", audit("key"))


@pytest.mark.parametrize(
    "settings",
    [
        {"file": "relative.jsonl"},
        {"s3": {"bucket": "logs", "endpoint": "http://store.example"}},
        {"s3": {"bucket": "logs", "endpoint": "https://name:secret@store.example"}},
        {"s3": {"bucket": "logs", "retain": 0}},
    ],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Audit(**settings)


class Minio:
    """A real S3 implementation on loopback, with its update check and call-home off."""

    def __init__(self, folder):
        import boto3
        from botocore.config import Config

        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.client = boto3.Session(*CREDENTIALS.values(), region_name="us-east-1").client(
            "s3",
            endpoint_url=f"http://{self.address}",
            config=Config(retries={"total_max_attempts": 1}),
        )
        self.start()

    def start(self):
        from botocore.exceptions import BotoCoreError, ClientError

        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program("minio"), "server", "--quiet", "--address", self.address, "data"]
        self.process = subprocess.Popen(command, cwd=self.folder, env=environment)
        for _ in range(600):
            try:
                self.client.list_buckets()
                return
            except (BotoCoreError, ClientError):
                time.sleep(0.1)
        self.stop()
        pytest.fail("MinIO did not start.")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def settings(self, bucket):
        return {"bucket": bucket, "endpoint": f"http://{self.address}", "retain": "1d"}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


def test_locked_objects_cannot_be_deleted_and_shipping_resumes_after_an_outage(log, minio, copy):
    s3, client = minio.settings("locked"), minio.client
    client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    fill(log, 3)
    assert ship(log, s3=s3) == [3]
    minio.stop()
    fill(log, 2)
    with pytest.raises(ShippingError, match="next try"):
        ship(log, s3=s3, file=str(copy))
    assert "Verified 5 records" in audit("verify", copy, "--copy")
    minio.start()
    assert ship(log, s3=s3, file=str(copy)) == [0, 2]

    versions = client.list_object_versions(Bucket="locked")["Versions"]
    objects = [{"Bucket": "locked", "Key": v["Key"], "VersionId": v["VersionId"]} for v in versions]
    for stored in objects:
        with pytest.raises(client.exceptions.ClientError, match="WORM"):
            client.delete_object(**stored)
    copy.write_bytes(b"".join(client.get_object(**stored)["Body"].read() for stored in objects))
    assert "Verified 5 records" in audit("verify", copy, "--copy", "--key", audit("key"))


def test_a_bucket_without_a_lock_is_refused(log, minio):
    minio.client.create_bucket(Bucket="open")
    fill(log, 1)
    with pytest.raises(ShippingError, match=r"Object ?Lock"):
        ship(log, s3=minio.settings("open"))
    with pytest.raises(ShippingError, match="Set AWS_ACCESS_KEY_ID"):
        shipping.ship(log, Audit(s3=minio.settings("open")), {})
