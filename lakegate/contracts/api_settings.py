"""A contract's `api:` block, and a table's `incremental:`."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, TypeAdapter, field_validator, model_validator

from lakegate.contracts.durations import DURATION, parse_duration
from lakegate.contracts.json_paths import checked_path
from lakegate.contracts.yaml_files import Strict

Paging = Literal["next-link", "cursor", "page", "offset", "none"]
JsonPath = Annotated[str, AfterValidator(checked_path)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
PARENT_VALUE = re.compile(r"(?<!\$)\{(\w+)\.([^{}]+)\}")
"""In an `endpoint`: a table and one of its columns, as in `issues/{issues.number}/comments`."""
_NO_PAGING = {"paging": None, "next": None, "parameter": None, "first_page": 1}


class Incremental(Strict):
    column: str
    """A column that rises, such as the time of the last change."""
    parameter: str | None = None
    """For an API, the query parameter that takes the column's last value."""
    look_back: int | str | None = None
    """How far before that value a fetch starts. The default is 10m for times, and 100 for numbers."""

    @field_validator("look_back", mode="before")
    @classmethod
    def _duration_or_number(cls, given: object) -> object:
        if given is not None and not re.fullmatch(rf"{DURATION}|\d+", str(given)):
            raise ValueError("write a duration such as 90s, 10m, 2h or 1d; or for a column of numbers, a whole number")
        return int(str(given)) if str(given).isdigit() else given

    @property
    def time_back(self) -> timedelta:
        if isinstance(self.look_back, int):
            return timedelta(0)
        return parse_duration(self.look_back or "10m")

    @property
    def count_back(self) -> int:
        return self.look_back if isinstance(self.look_back, int) else 100 if self.time_back else 0


class OAuthSettings(Strict):
    token_url: str
    """Where to ask for a token."""
    client_id: str
    """As the server gave it."""
    client_secret: str | None = None
    """Always a `${VARIABLE}`."""
    refresh_token: str | None = None
    """The first one, as a `${VARIABLE}`."""
    scope: str | None = None
    """As the server defines it."""
    audience: str | None = None
    """As the server defines it."""

    @field_validator("client_secret", "refresh_token")
    @classmethod
    def _variable(cls, secret: str | None) -> str | None:
        if secret is not None and not re.fullmatch(r"\$\{\w+\}", secret):
            raise ValueError("write a variable, such as ${CLIENT_SECRET}, and not the secret itself")
        return secret

    @model_validator(mode="after")
    def _has_a_grant(self) -> Self:
        if not (self.client_secret or self.refresh_token):
            raise ValueError("add client_secret or refresh_token")
        return self


class EndpointSettings(Strict):
    """How an address is asked and paged. A table's own settings win over the dataset's."""

    method: Literal["GET", "POST"] | None = None
    """GET, or POST, which is the default if there is a body."""
    headers: dict[HeaderName, str] = {}  # noqa: RUF012
    """Write a secret as a `${VARIABLE}`."""
    body: dict[str, JsonValue] | None = None
    """It is sent as JSON."""
    paging: Paging | None = None
    """`next-link`, `cursor`, `page`, `offset` or `none`. Unset, the first page shows which."""
    next: JsonPath | None = None
    """Where a page has its next link or cursor, as dotted keys or JMESPath."""
    parameter: str | None = None
    """Takes the cursor, page number or offset. With POST it goes into the body."""
    first_page: int = Field(1, ge=0)
    """The number of the first page."""
    total: bool | JsonPath = True
    """Where the count of records is, if that is unusual; `false` if it is only an estimate."""

    def overridden(self, other: "EndpointSettings") -> Self:
        """Another style of paging has no use for the names that go with this one."""
        given = other.model_dump(exclude_unset=True)
        if other.headers:
            given["headers"] = self.headers | other.headers
        if self.paging and other.paging not in (None, self.paging):
            given = _NO_PAGING | given
        return self.model_copy(update=given)

    @field_validator("method", mode="before")
    @classmethod
    def _upper_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("headers", "body", mode="before")
    @classmethod
    def _dates_as_text(cls, block: Any) -> Any:
        """YAML reads `Notion-Version: 2022-06-28` as a date."""
        return TypeAdapter(Any).dump_python(block, mode="json")

    @model_validator(mode="after")
    def _body_is_posted(self) -> Self:
        if self.method == "GET" and self.body is not None:
            raise ValueError("a GET has no body; remove `body`, or set `method: POST`")
        return self


class ApiSettings(EndpointSettings):
    guessed: bool = False
    """A load found the paging, so that holds only for the source itself."""
    records: JsonPath | None = None
    """Where a page has its records."""
    token_env: str | None = None
    """The name of the variable that holds the token."""
    token_header: HeaderName = "Authorization"
    """The header that takes the token."""
    token_scheme: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]*$")
    """The word before the token: by default Bearer in Authorization, and none elsewhere."""
    oauth: OAuthSettings | None = None
    """Gets and renews an access token."""
    attempts: int = Field(5, ge=1, le=100)
    """For each page."""
    max_pages: int = Field(100_000, ge=1)
    """Past this, the load is refused."""
    max_wait: int = Field(900, ge=0, le=86_400)
    """The longest pause, in seconds, that a server may ask for."""

    @property
    def for_other_paths(self) -> "ApiSettings":
        return self.model_copy(update=_NO_PAGING) if self.guessed else self

    @field_validator("token_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        # Upper case only, so that a token given here by mistake is not written into a contract.
        if name is not None and not (name.isidentifier() and name.isupper()):
            raise ValueError("give the upper-case name of a variable, such as API_TOKEN, and not the token itself")
        return name
