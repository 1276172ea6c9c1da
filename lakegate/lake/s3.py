"""s3fs with checksummed uploads, short retries, and errors that name the setting to correct.

All three are handlers of botocore's events, so they apply to every request that s3fs makes.
"""

import asyncio
import base64
import hashlib
import random
from collections import deque
from collections.abc import Iterable
from concurrent.futures import wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any

import aiohttp
import botocore.session
from aiobotocore.session import AioSession
from botocore import exceptions as boto
from fsspec.asyn import sync
from s3fs import S3FileSystem

from lakegate.errors import LakegateError, UnreadableFile
from lakegate.lake.secrets import redact

LONGEST_WAIT = 2.0
_ATTEMPTS, _APPEND_ATTEMPTS = 7, 20
_SMALL_BYTES = 2**18
_KEYS = "MINIO_ACCESS_KEY and MINIO_SECRET_KEY (or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)"
_BROKEN_LINK = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, aiohttp.ClientError, TimeoutError)
_DAMAGED_IN_TRANSIT = ("BadDigest", "IncompleteBody", "RequestTimeout", "XAmzContentSHA256Mismatch")
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_CONFIG = {
    "retries": {"total_max_attempts": 1},  # botocore's own would take minutes to give up on a store that is gone
    "max_pool_connections": 64,
    # Older servers refuse or even store the newer checksum trailers. All of them check Content-MD5.
    "request_checksum_calculation": "when_required",
}
_etags: ContextVar[set[str]] = ContextVar("etags")
"""Those that the answers to one download bear. asyncio hands a thread's context on to the requests that it starts."""


class CheckedS3(S3FileSystem):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        session = AioSession()
        session.register("provide-client-params.s3", _prepare_request)
        session.register("after-call.s3.GetObject", _note_etag)
        session.register("before-sign.s3.PutObject", _send_at_once)
        session.register("needs-retry.s3", self.seconds_to_retry)
        # No cache of listings, since other processes write here too.
        super().__init__(session=session, config_kwargs=_CONFIG, max_concurrency=4, use_listings_cache=False, **options)

    def seconds_to_retry(self, attempts: int, response: Any, caught_exception: Any, **event: Any) -> float | None:
        """None leaves the answer to s3fs. Giving up raises an error of ours, which s3fs does not retry in its turn."""
        error, place = caught_exception, event["request_dict"]["context"]["place"]
        status, code = _status_and_code(response[1] if response else {})
        if code == "NoSuchBucket":
            problem = f"has no bucket {place.partition('/')[0]}. Create it, or correct the s3:// address (storage.url)."
        elif status in (401, 403) and self.anon:
            problem = f"wants keys for s3://{place}. Set {_KEYS}, in the environment or the project's .env."
        elif status in (401, 403):
            problem = f"refused access to s3://{place} ({code}). Check {_KEYS}, and what those keys may do."
        elif error and (isinstance(error, boto.SSLError) or "SSL" in str(error.__context__)):
            problem = "gave no trusted TLS connection. For plain HTTP set MINIO_SECURE=false; else set AWS_CA_BUNDLE."
        elif not (isinstance(error, _BROKEN_LINK) or status in _TRANSIENT_STATUSES or code in _DAMAGED_IN_TRANSIT):
            return None
        elif attempts < (2 if isinstance(error, boto.ReadTimeoutError) else _ATTEMPTS):
            return min(0.05 * 2.0**attempts + random.uniform(0, 0.1), LONGEST_WAIT)
        elif error:
            problem = (
                f"does not answer ({type(error).__name__}). Check that it is running, and MINIO_ENDPOINT_URL (or "
                "storage.endpoint); then run this again."
            )
        else:
            problem = f"keeps failing on s3://{place} ({status} {code}). Run this again when it has recovered."
        raise LakegateError(redact(f"The object store at {self.endpoint_url or 'AWS'} {problem}"))

    def download(self, url: str, path: str) -> str:
        """Returns the ETag of what it wrote. In parts, s3fs neither retries a cut body nor notices a new version."""
        for attempts_left in reversed(range(self.retries)):
            context, etags = copy_context(), set[str]()
            context.run(_etags.set, etags)
            with suppress(*_BROKEN_LINK if attempts_left else ()):
                context.run(self.get_file, url, path)
                if len(etags) <= 1:
                    return "".join(etags)
        raise UnreadableFile(url, "it keeps changing while it is being read. Load it again once it is complete.")

    def upload(self, files: Iterable[tuple[str, str, int]], at_once: int) -> None:
        """Each is a path, a URL and the size of its parts. A thread for each would spend a quarter more on turns."""
        waiting = deque(files)

        async def send() -> None:
            try:
                while waiting:
                    path, url, part_bytes = waiting.popleft()
                    await self._put_file(path, url, chunksize=part_bytes)
            finally:
                waiting.clear()

        senders = [asyncio.run_coroutine_threadsafe(send(), self.loop) for _ in range(min(at_once, len(waiting)))]
        try:
            for sender in senders:
                sender.result()
        finally:  # after a failure or Ctrl-C, none begins and none is left running
            self.loop.call_soon_threadsafe(waiting.clear)
            wait(senders)

    def invalidate_cache(self, path: str | None = None) -> None:
        """There is none, and s3fs would walk every parent of each file that it writes."""

    def list_folder(self, url: str) -> Any:
        """Where a folder is empty, `ls` goes on to list its parent, which the keys may not allow."""
        return sync(self.loop, self._lsdir, url.removeprefix("s3://"))

    def head(self, url: str) -> Any:
        bucket, key, _ = self.split_path(url)
        return self.call_s3("head_object", Bucket=bucket, Key=key)

    def append(self, url: str, data: bytes) -> None:
        """Rewrites the object on condition that nobody else did in between, where the server knows such conditions."""
        for attempt in range(_APPEND_ATTEMPTS):
            try:
                condition, before = {"IfMatch": self.head(url)["ETag"].strip('"')}, self.cat_file(url)
            except FileNotFoundError:
                condition, before = {"IfNoneMatch": "*"}, b""
            if attempt and data in before:  # the write went through, and only its answer was lost
                return
            try:
                self.pipe_file(url, before + data, **condition)
                return
            except OSError as error:
                status, _ = _status_and_code(getattr(error.__cause__, "response", {}))
                if status == 501:
                    break
                if status not in (409, 412):
                    raise
        self.pipe_file(url, before + data)


async def _prepare_request(params: dict[str, Any], model: Any, context: dict[str, Any], **_: Any) -> None:
    context["place"] = f"{params.get('Bucket', '')}/{params.get('Key') or params.get('Prefix') or ''}"
    if model.name in ("PutObject", "UploadPart"):
        md5 = partial(hashlib.md5, body := params.get("Body", b""), usedforsecurity=False)
        context["is_small"] = len(body) <= _SMALL_BYTES
        digest = md5() if context["is_small"] else await asyncio.to_thread(md5)
        params["ContentMD5"] = base64.b64encode(digest.digest()).decode()


def _send_at_once(request: Any, **_: Any) -> None:
    """To wait for the server's leave to send a small body would double the round trips of its upload."""
    if request.context["is_small"]:
        del request.headers["Expect"]


def _note_etag(parsed: dict[str, Any], **_: Any) -> None:
    if "ETag" in parsed:
        _etags.get(set()).add(parsed["ETag"])


def _status_and_code(answer: dict[str, Any]) -> tuple[int, str]:
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), answer.get("Error", {}).get("Code", "")


@cache
def aws_region(profile: str | None) -> str | None:
    region: str | None = botocore.session.Session(profile=profile).get_scoped_config().get("region")
    return region


@cache
def aws_credentials(profile: str | None, on_aws: bool) -> Any:
    """The credentials of a profile or a role, as AWS's own tools would find them. None if there are none."""
    session = botocore.session.Session(profile=profile)
    providers = session.get_component("credential_provider")
    providers.remove("env")  # the project's environment was read already
    if not on_aws:
        providers.remove("iam-role")  # a machine's role means nothing to another store, so it is not asked for
    return session.get_credentials()
