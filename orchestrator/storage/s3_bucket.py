"""A storage's files in an S3 bucket, with leases in place of file locks."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ResponseStreamingError,
)

from trainers.errors import Busy, Refusal, StorageFault

LEASE_SECONDS = 60
ABSENT = ("404", "NoSuchKey")
# A conditional request that another came before.
BEATEN = ("PreconditionFailed", "ConditionalRequestConflict", *ABSENT)


@cache
def _client(attempts: int) -> Any:
    """The usual AWS variables and files choose the credentials and the endpoint."""
    retries = {"mode": "standard", "total_max_attempts": attempts}
    return boto3.client("s3", config=Config(retries=retries, connect_timeout=10))


def _whole(answer: Any) -> Any:
    return answer | {"Body": answer["Body"].read()} if "Body" in answer else answer


def _key(path: Path) -> str:
    return path.as_posix().lstrip("/")


@dataclass(frozen=True)
class Bucket:
    bucket: str
    # With botocore's pauses, these outlast an outage of a minute or two.
    attempts: int = 12
    lease_seconds: float = LEASE_SECONDS

    def _ask(self, operation: str, unless: tuple[str, ...] = (), **request: Any) -> Any:
        """None where S3 answers with one of the codes in `unless`."""
        try:
            ask = partial(getattr(_client(self.attempts), operation), Bucket=self.bucket, **request)
            # botocore tries a request again, but not a body that breaks off.
            for _ in range(self.attempts - 1):
                with suppress(IncompleteReadError, ResponseStreamingError):
                    return _whole(ask())
            return _whole(ask())
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error.response["Error"].get("Code") in unless:
                return None
            raise StorageFault(f"s3://{self.bucket} failed: {error}") from error

    def read(self, path: Path) -> bytes | None:
        found = self._ask("get_object", ABSENT, Key=_key(path))
        return bytes(found["Body"]) if found else None

    def write(self, path: Path, content: bytes) -> None:
        self._ask("put_object", Key=_key(path), Body=content)

    def exists(self, path: Path) -> bool:
        return self._ask("head_object", ABSENT, Key=_key(path)) is not None

    def _listing(self, folder: Path) -> list[Any]:
        """The first thousand, which is far more than a trial has."""
        return list(self._ask("list_objects_v2", Prefix=f"{_key(folder)}/").get("Contents", ()))

    def within(self, folder: Path) -> list[Path]:
        return [Path("/", each["Key"]) for each in self._listing(folder)]

    def bytes_in(self, folder: Path) -> int:
        return sum(each["Size"] for each in self._listing(folder))

    def delete(self, path: Path) -> None:
        self._ask("delete_object", Key=_key(path))

    def require_writable(self, folder: Path, remedy: str) -> None:
        probe = folder / "locks" / uuid.uuid4().hex
        try:
            self.write(probe, b"")
            self.delete(probe)
        except StorageFault as error:
            raise Refusal(f"Cannot write to {self.name(folder)}: {error}. {remedy}") from error

    def require_readable(self, folder: Path) -> None:
        """At once, where the other requests would go on trying."""
        try:
            Bucket(self.bucket, attempts=2).within(folder / "locks")
        except StorageFault as error:
            raise Refusal(
                f"Cannot use the storage: {error}. Check --storage and your AWS credentials."
            ) from error

    def name(self, path: Path) -> str:
        return f"s3://{self.bucket}/{_key(path)}"

    def _claim(self, key: str, holder: bytes) -> bool:
        """Takes or renews the lease, unless someone else has it."""
        condition = {"IfNoneMatch": "*"}
        if found := self._ask("get_object", ABSENT, Key=key):
            # Both times are the server's, so the nodes' clocks need not agree.
            now = parsedate_to_datetime(found["ResponseMetadata"]["HTTPHeaders"]["date"])
            expired = (now - found["LastModified"]).total_seconds() > self.lease_seconds
            if not (found["Body"].startswith(holder) or expired):
                return False
            condition = {"IfMatch": found["ETag"]}
        # New content makes a new ETag, which beats whoever saw the old one expire.
        content = holder + uuid.uuid4().bytes
        return bool(self._ask("put_object", BEATEN, Key=key, Body=content, **condition))

    def _renew(self, key: str, holder: bytes, released: threading.Event) -> None:
        while not released.wait(self.lease_seconds / 6):
            with suppress(StorageFault):
                # Twice, as a request that was sent again can be beaten by its own first copy.
                if not (self._claim(key, holder) or self._claim(key, holder)):
                    # Another has the trial now. Tune starts this one again, to wait its turn.
                    os._exit(1)

    @contextmanager
    def lock(self, path: Path, wait: bool = True) -> Iterator[None]:
        key, holder, released = _key(path), uuid.uuid4().bytes, threading.Event()
        while not self._claim(key, holder):
            if not wait:
                raise Busy
            time.sleep(self.lease_seconds / 30)
        renewer = threading.Thread(target=self._renew, args=(key, holder, released), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            # Failing that, it expires.
            with suppress(StorageFault):
                if self._claim(key, holder):
                    self.delete(path)
