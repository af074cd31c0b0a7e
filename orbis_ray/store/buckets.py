"""Opening buckets, and the credentials that open them. A location, which gets recorded, never holds any."""

import json
import os
import threading
import urllib.parse
from collections.abc import Mapping
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import fs

from orbis_ray.errors import InputError, suggestion, without_secrets

REQUESTS_AT_ONCE = 32

_WRITTEN_IN_URIS = "ORBIS_BUCKET_ACCESS"
"""A variable, so that child processes inherit it: each bucket's URI with the credentials and options given for it."""
_VARIABLES = (
    *(_WRITTEN_IN_URIS, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"),
)
_S3_OPTIONS = ("endpoint_override", "region", "scheme", "tls_ca_file_path")
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_MOST_ATTEMPTS = 5

_opening = threading.Lock()


def remember(bucket: str, uri: str) -> None:
    """From now on, open `bucket` with the credentials and options in `uri`."""
    os.environ[_WRITTEN_IN_URIS] = json.dumps(_written() | {bucket: uri})


def with_options(location: str) -> str:
    """A location for a command that a user will paste: with the server that was named for its bucket, but no
    credentials.
    """
    query = urllib.parse.urlsplit(_written().get("/".join(location.split("/")[:3]), "")).query
    options = [(name, without_secrets(value)) for name, value in urllib.parse.parse_qsl(query) if name in _S3_OPTIONS]
    return f"{location}?{urllib.parse.urlencode(options, safe=':/')}" if options else location


def access() -> dict[str, str]:
    """What a worker needs to open buckets as this process does."""
    return {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}


def adopt(given: Mapping[str, str]) -> None:
    if "AWS_ACCESS_KEY_ID" in given and "AWS_SESSION_TOKEN" not in given:
        os.environ.pop("AWS_SESSION_TOKEN", None)  # it would belong to another key
    os.environ.update(given)


def file_system(bucket: str) -> tuple[fs.FileSystem, str]:
    """The file system of a bucket such as `s3://name`, and what its paths there start with, such as `name/`."""
    with _opening:
        return _opened(bucket, *access().values())


def _written() -> dict[str, str]:
    return json.loads(os.environ.get(_WRITTEN_IN_URIS) or "{}")


@cache
def _opened(bucket: str, *_access: str) -> tuple[fs.FileSystem, str]:
    uri = _written().get(bucket, bucket)
    pa.set_io_thread_count(max(pa.io_thread_count(), REQUESTS_AT_ONCE))  # which is also its limit on connections
    try:
        if uri.startswith("s3://"):
            return _s3(urllib.parse.urlsplit(uri)), f"{bucket.removeprefix('s3://')}/"
        # Each scheme has its own rule for which part of a URI is the path, so pyarrow is shown one with a file in it.
        start, mark, query = uri.partition("?")
        system, path = fs.FileSystem.from_uri(f"{start}/file{mark}{query}")
        return system, path.removesuffix("file")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open {bucket}: {without_secrets(str(error))}") from None


def _s3(uri: urllib.parse.SplitResult) -> fs.FileSystem:
    options: dict[str, Any] = dict(urllib.parse.parse_qsl(uri.query))
    if unknown := options.keys() - _S3_OPTIONS:
        raise ValueError(f"its query has an unknown option. {suggestion(min(unknown), _S3_OPTIONS)}")
    if uri.username:
        options["access_key"], options["secret_key"] = map(urllib.parse.unquote, (uri.username, uri.password or ""))
    options |= {
        "allow_delayed_open": True,  # one request for a small file, not three
        "retry_strategy": fs.AwsStandardS3RetryStrategy(_MOST_ATTEMPTS),
    }
    variable = os.environ.get
    endpoint = options.pop("endpoint_override", "") or variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
    region = options.pop("region", "") or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    if not endpoint:
        return fs.S3FileSystem(region=region or fs.resolve_s3_region(uri.netloc.rpartition("@")[2]), **options)
    # Another server's client has no business with Amazon, which it would ask for a region and for an instance's role.
    options["region"] = region or "us-east-1"
    was_set = _NO_METADATA in os.environ
    os.environ.setdefault(_NO_METADATA, "true")
    try:
        return fs.S3FileSystem(endpoint_override=endpoint.rstrip("/"), **options)
    finally:
        if not was_set:
            del os.environ[_NO_METADATA]
