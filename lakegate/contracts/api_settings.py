"""A contract's `api:` block, and a table's `incremental:`. docs/sources.md describes each setting."""

import re
from typing import Literal

from pydantic import Field, field_validator

from lakegate.contracts.yaml_files import Strict

Paging = Literal["next-link", "cursor", "page", "offset", "none"]


class Incremental(Strict):
    column: str
    parameter: str | None = None
    """For an API, the query parameter that takes the column's last value."""


class OAuthSettings(Strict):
    token_url: str
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None

    @field_validator("client_secret")
    @classmethod
    def _variable(cls, secret: str) -> str:
        if not re.fullmatch(r"\$\{\w+\}", secret):
            raise ValueError("write a variable, such as ${CLIENT_SECRET}, and not the secret itself")
        return secret


class ApiSettings(Strict):
    paging: Paging | None = None
    """Unset, the first page shows which."""
    next: str | None = None
    """The dotted key of a page's next link or cursor, where it is not one of the usual."""
    parameter: str | None = None
    """The query parameter that takes the cursor, page number or offset."""
    first_page: int = Field(1, ge=0)
    total: bool | str = True
    """Whether the server's count is held against the records; or its dotted key, where that is not a usual one."""
    token_env: str | None = None
    token_header: str = Field("Authorization", pattern=r"^[A-Za-z0-9_-]+$")
    token_scheme: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]*$")
    """The word before the token: by default Bearer in Authorization, and none in any other header."""
    oauth: OAuthSettings | None = None
    attempts: int = Field(5, ge=1, le=100)
    max_pages: int = Field(100_000, ge=1)

    def overridden(self, flags: "ApiSettings") -> "ApiSettings":
        return self.model_copy(update=flags.model_dump(exclude_unset=True))

    @field_validator("token_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        # Upper case only, so that a token given here by mistake is not written into a contract.
        if name is not None and not (name.isidentifier() and name.isupper()):
            raise ValueError("give the upper-case name of a variable, such as API_TOKEN, and not the token itself")
        return name
