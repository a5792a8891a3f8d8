"""Where a sweep keeps its trials' files: a folder, or an S3 bucket."""

from importlib.util import find_spec
from pathlib import Path

from trainers.errors import Refusal
from trainers.storage.trial_folders import Storage

S3 = "s3://"


def open_storage(location: str) -> Storage:
    if not location.startswith(S3):
        return Storage.at(location)
    if not find_spec("boto3"):
        raise Refusal("S3 needs boto3. In the checkout, run: pip install '.[cluster]'")
    from orchestrator.storage.s3_bucket import Bucket

    name, _, folder = location.removeprefix(S3).partition("/")
    bucket, root = Bucket(name), Path("/", folder.strip("/"))
    bucket.require_readable(root)
    return Storage(root, bucket)
