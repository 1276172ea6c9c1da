"""s3fs, with uploads that the server checks, a short patience for passing faults, and errors that say what to set."""

import asyncio
import base64
import hashlib
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import aiohttp
import botocore.session
import stamina
from botocore import exceptions as boto
from fsspec.asyn import sync_wrapper
from s3fs import S3File, S3FileSystem

from lakegate.errors import LakegateError
from lakegate.lake.secrets import redact

PART_BYTES = 8 * 2**20
_KEYS = "MINIO_ACCESS_KEY and MINIO_SECRET_KEY (or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)"
_BROKEN_LINK = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientError, TimeoutError)
_DAMAGED_ON_THE_WAY = ("BadDigest", "IncompleteBody", "RequestTimeout", "XAmzContentSHA256Mismatch")
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_APPEND_ATTEMPTS = 20

stamina.instrumentation.set_on_retry_hooks([])  # it would log to standard output


def _answer(error: BaseException) -> tuple[int, str]:
    """The HTTP status and S3 error code behind one of s3fs's errors."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response.get("Error", {}).get("Code", "")


def _may_pass(error: BaseException) -> bool:
    status, code = _answer(error)
    broken = isinstance(error, _BROKEN_LINK) and not isinstance(error, boto.SSLError)
    return broken or status in _PASSING_STATUSES or code in _DAMAGED_ON_THE_WAY


_PATIENCE: dict[str, Any] = {"on": _may_pass, "attempts": 7, "timeout": 20, "wait_max": 2, "wait_jitter": 0.1}


class _PatientReader(S3File):  # type: ignore[misc]
    @stamina.retry(**_PATIENCE)
    def _fetch_range(self, start: int, end: int) -> Any:
        return super()._fetch_range(start, end)


class CheckedS3(S3FileSystem):  # type: ignore[misc]
    # The retries of s3fs and botocore multiply, to minutes for a store that is gone. `_patiently` stands in for both.
    retries = 1

    async def _call_s3(self, method: str, *arguments: Any, **request: Any) -> Any:
        if method in ("put_object", "upload_part"):
            digest = await asyncio.to_thread(hashlib.md5, request.get("Body", b""), usedforsecurity=False)
            request["ContentMD5"] = base64.b64encode(digest.digest()).decode()
        place = f"{request.get('Bucket', '')}/{request.get('Key') or request.get('Prefix') or ''}"
        return await self._patiently(place, partial(super()._call_s3, method, *arguments, **request))

    call_s3 = sync_wrapper(_call_s3)

    async def _cat_file(self, path: str, start: int | None = None, end: int | None = None, **options: Any) -> Any:
        options["max_concurrency"] = 1  # which saves asking for the size first
        return await self._patiently(path, partial(super()._cat_file, path, start=start, end=end, **options))

    async def _get_file(self, rpath: str, lpath: str, **options: Any) -> None:
        await self._patiently(rpath, partial(super()._get_file, rpath, lpath, **options))

    async def _put_file(self, lpath: str, rpath: str, **options: Any) -> None:
        await super()._put_file(lpath, rpath, **{"chunksize": PART_BYTES, **options})

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return (
            _PatientReader(self, path, block_size=PART_BYTES) if mode == "rb" else super()._open(path, mode, **options)
        )

    def has_file(self, url: str) -> bool:
        bucket, key, _ = self.split_path(url)
        try:
            self.call_s3("head_object", Bucket=bucket, Key=key)
        except FileNotFoundError:
            return False
        return True

    def append(self, url: str, data: bytes) -> None:
        """Rewrites the object on condition that nobody else did in between, where the server knows such conditions."""
        bucket, key, _ = self.split_path(url)
        for attempt in range(_APPEND_ATTEMPTS):
            try:
                condition = {"IfMatch": self.call_s3("head_object", Bucket=bucket, Key=key)["ETag"].strip('"')}
                before = self.cat_file(url)
            except FileNotFoundError:
                condition, before = {"IfNoneMatch": "*"}, b""
            if attempt and data in before:  # the write went through, and only its answer was lost
                return
            try:
                self.call_s3("put_object", Bucket=bucket, Key=key, Body=before + data, **condition)
                return
            except OSError as error:
                if _answer(error)[0] == 501:
                    break
                if _answer(error)[0] not in (409, 412):
                    raise
        self.pipe_file(url, before + data)

    async def _patiently(self, place: str, call: Callable[[], Awaitable[Any]]) -> Any:
        try:
            async for attempt in stamina.retry_context(**_PATIENCE):
                with attempt:
                    return await call()
        except (OSError, boto.BotoCoreError, aiohttp.ClientError) as error:
            if problem := self._problem(error, place.removeprefix("s3://")):
                raise LakegateError(redact(f"The object store at {self.endpoint_url or 'AWS'} {problem}")) from None
            raise

    def _problem(self, error: Exception, place: str) -> str | None:
        status, code = _answer(error)
        if code == "NoSuchBucket" or isinstance(error, boto.ParamValidationError):
            return f"has no bucket {place.partition('/')[0]}. Create it, or correct the s3:// address (storage.url)."
        if status in (401, 403):
            if self.anon:
                return f"wants keys for s3://{place}. Set {_KEYS}, in the environment or the project's .env."
            return f"refused access to s3://{place} ({code}). Check {_KEYS}, and what those keys may do."
        if isinstance(error, boto.SSLError) or "SSL" in str(error.__cause__ or error.__context__):
            return "gave no trusted TLS connection. For plain HTTP set MINIO_SECURE=false; else set AWS_CA_BUNDLE."
        if isinstance(error, _BROKEN_LINK):
            return (
                f"does not answer ({type(error).__name__}). Check that it is running, and MINIO_ENDPOINT_URL (or "
                "storage.endpoint); then run this again."
            )
        if _may_pass(error):
            return f"keeps failing on s3://{place} ({status} {code}). Run this again when it has recovered."
        return None


def open_s3(endpoint: str | None, region: str, key: str | None, secret: str | None, token: str | None) -> CheckedS3:
    """Without a key, requests go unsigned, as for a public bucket."""
    return CheckedS3(
        anon=key is None,
        key=key,
        secret=secret,
        token=token,
        endpoint_url=endpoint,
        client_kwargs={"region_name": region},
        config_kwargs={
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": 64,
            # Older servers refuse or even store the newer checksum trailers. All of them check Content-MD5.
            "request_checksum_calculation": "when_required",
        },
        default_block_size=PART_BYTES,
        max_concurrency=4,
        use_listings_cache=False,  # other processes write here too
    )


def ambient_keys(profile: str | None, on_aws: bool) -> tuple[str | None, str | None, str | None]:
    """The keys that AWS's own tools would find just now: those of a profile or a role."""
    credentials = _credentials(profile, on_aws)
    if credentials is None:
        return None, None, None
    keys = credentials.get_frozen_credentials()
    return keys.access_key, keys.secret_key, keys.token


@cache
def _credentials(profile: str | None, on_aws: bool) -> Any:
    session = botocore.session.Session(profile=profile)
    providers = session.get_component("credential_provider")
    providers.remove("env")  # the project's environment was read already
    if not on_aws:
        providers.remove("iam-role")  # a machine's role means nothing to another store, so nobody asks for it
    return session.get_credentials()
