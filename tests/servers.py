"""The S3 servers and databases that tests put a site's lake on. All of them listen on loopback."""

import os
import socket
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass

import boto3
import pytest

from lakegate.lake.s3_access import S3Access
from lakegate.lake.store import Store


def free_port():
    """Nothing listens on it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    access_key: str = "moto-access"
    secret_key: str = "moto-secret"

    @classmethod
    def real(cls):
        return cls(*(service(f"LAKEGATE_TEST_S3{suffix}") for suffix in ("", "_ACCESS_KEY", "_SECRET_KEY")))

    @property
    def variables(self):
        return {
            "MINIO_ENDPOINT_URL": self.endpoint,
            "MINIO_ACCESS_KEY": self.access_key,
            "MINIO_SECRET_KEY": self.secret_key,
        }

    def new_bucket(self):
        bucket = f"test-{uuid.uuid4().hex[:12]}"
        store = Store(f"s3://{bucket}", S3Access(self.endpoint, access_key=self.access_key, secret_key=self.secret_key))
        store.filesystem(store.root).call_s3("create_bucket", Bucket=bucket)
        return store

    def host(self, site):
        """Puts the site's lake in a new bucket."""
        store = self.new_bucket()
        site.configure(self.variables, storage={"url": store.url("lake")})
        return store


@contextmanager
def moto_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield S3Server(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    finally:
        server.stop()


@contextmanager
def new_database():
    """The URI of an empty PostgreSQL database."""
    import psycopg2

    server, name = service("LAKEGATE_TEST_POSTGRES"), f"test_{uuid.uuid4().hex[:12]}"
    with closing(psycopg2.connect(server)) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            connection.cursor().execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def on_services(site):
    """The site, with its files on the real S3 server and its catalog in PostgreSQL."""
    bucket = S3Server.real().host(site)
    try:
        with new_database() as uri:
            site.configure({"CATALOG_URI": uri}, catalog={"uri": "${CATALOG_URI}"})
            yield site
    finally:
        bucket.remove(bucket.root)


@dataclass(frozen=True)
class RestServer:
    """A new, empty warehouse of the real REST catalog."""

    uri: str
    s3: S3Server
    bucket: str

    @classmethod
    def new(cls):
        keys = (service(f"LAKEGATE_TEST_S3_{kind}_KEY") for kind in ("ACCESS", "SECRET"))
        s3, bucket = S3Server(service("LAKEGATE_TEST_REST_S3"), *keys), f"test-{uuid.uuid4().hex[:12]}"
        session = boto3.Session(s3.access_key, s3.secret_key, region_name="us-east-1")
        session.client("s3tables", endpoint_url=s3.endpoint).create_table_bucket(name=bucket)
        return cls(service("LAKEGATE_TEST_REST"), s3, bucket)

    @property
    def settings(self):
        return {"uri": self.uri, "warehouse": f"s3://{self.bucket}", "credential": "${CATALOG_CREDENTIAL}"}

    def host(self, site):
        variables = {**self.s3.variables, "CATALOG_CREDENTIAL": f"{self.s3.access_key}:{self.s3.secret_key}"}
        site.configure(variables, storage={"url": f"s3://lake/{self.bucket}"}, catalog=self.settings)
        return site


def service(variable):
    if variable not in os.environ:
        # In CI a missing server must not pass for a green run.
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop('needs: eval "$(.ci/services start; .ci/engines)"')
    return os.environ[variable]
