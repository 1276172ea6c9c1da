"""Where an S3 store is and which keys open it, from the settings, the environment or an AWS profile."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lakegate.errors import LakegateError
from lakegate.lake.secrets import remember
from lakegate.lake.settings import StorageSettings, expand

_ICEBERG_NAMES = {
    "endpoint": "s3.endpoint",
    "region": "s3.region",
    "access_key": "s3.access-key-id",
    "secret_key": "s3.secret-access-key",
    "session_token": "s3.session-token",
    "profile": "s3.profile-name",
}


@dataclass(frozen=True)
class S3Access:
    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    profile: str | None = None

    def __post_init__(self) -> None:
        for secret in (self.access_key, self.secret_key, self.session_token):
            remember(secret)

    @classmethod
    def configured(cls, settings: StorageSettings, environment: Mapping[str, str]) -> "S3Access":
        def first(*names: str) -> str | None:
            return next((environment[name] for name in names if environment.get(name)), None)

        endpoint = expand(settings.endpoint or "", environment) or first(
            "MINIO_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"
        )
        if endpoint and "://" not in endpoint:
            secure = environment.get("MINIO_SECURE", "true").lower() not in ("false", "0", "no")
            endpoint = f"{'https' if secure else 'http'}://{endpoint}"
        region = expand(settings.region or "", environment) or first("AWS_REGION", "AWS_DEFAULT_REGION")
        if first("MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"):
            return cls(
                endpoint, region, first("MINIO_ACCESS_KEY"), first("MINIO_SECRET_KEY"), None, first("AWS_PROFILE")
            )
        keys = map(first, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"))
        return cls(endpoint, region, *keys)

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> "S3Access":
        return cls(**{field: properties[name] for field, name in _ICEBERG_NAMES.items() if properties.get(name)})

    @property
    def properties(self) -> dict[str, str]:
        """Under the names that Iceberg's libraries use."""
        return {name: value for field, name in _ICEBERG_NAMES.items() if (value := getattr(self, field))}

    def resolved(self) -> "S3Access":
        """With the region and keys of an AWS profile or role, where none are set."""
        if bool(self.access_key) != bool(self.secret_key):
            raise LakegateError(
                "Only one of the object store's two keys is set. Set both MINIO_ACCESS_KEY and MINIO_SECRET_KEY, or "
                "both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        from lakegate.lake.s3 import aws_credentials, aws_region

        access = replace(self, region=self.region or aws_region(self.profile) or "us-east-1", profile=None)
        if self.access_key or not (credentials := aws_credentials(self.profile, on_aws=self.endpoint is None)):
            return access
        key, secret, token, *_ = credentials.get_frozen_credentials()
        return replace(access, access_key=key, secret_key=secret, session_token=token)

    def completing(self, properties: Mapping[str, str]) -> dict[str, str]:
        """A table's properties, with this endpoint, region and keys where its catalog gave none."""
        given = self.from_properties({"s3.region": properties.get("client.region", ""), **properties})
        keys = given if given.access_key else self
        access = replace(keys, endpoint=given.endpoint or self.endpoint, region=given.region or self.region).resolved()
        others = {name: value for name, value in properties.items() if name not in _ICEBERG_NAMES.values()}
        return others | access.properties | ({} if access.access_key else {"s3.anonymous": "true"})
