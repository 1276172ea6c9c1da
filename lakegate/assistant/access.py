"""Which sources an assistant may name. It acts on text from files, so it gets less than its user has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from lakegate.errors import UsageError
from lakegate.lake.secrets import public_url
from lakegate.lake.store import is_local, resolve
from lakegate.load.request import LoadRequest
from lakegate.sources.kinds import DATABASE, kind_of

_SYSTEM = ("/dev", "/etc", "/proc", "/sys")


@dataclass(frozen=True)
class Access:
    project: Path
    allowed: Sequence[str] = ()
    """Folders and URL prefixes. With none, any source is allowed but hidden and system files."""

    def request(self, text: str, **options: Any) -> LoadRequest:
        """A request for a source, whose redirects and next pages must be allowed too."""
        return LoadRequest.of(source=self.source(text), check_url=self.source, **options)

    def source(self, text: str) -> str:
        """A relative path is taken from the project's folder, since the server's own means nothing to its client."""
        if not text.strip():
            raise UsageError("Name a file, a folder or a URL.")
        if "${" in text:  # a load would fill in the variable, and send it to whichever host is named
            raise UsageError("A source cannot name a variable here. Give the path or URL in full.")
        source = resolve(text, self.project)
        if (
            not is_local(source) and not urlsplit(source).netloc
        ):  # such as sqlite:///, which would get past the rules below
            raise UsageError(f"{public_url(source)} names no server. Name a local file by its path.")
        roots = [resolve(root, Path.cwd()) for root in self.allowed]
        inside = [root for root in (*roots, str(self.project)) if _within(source, root)]
        if roots and not inside:
            raise UsageError(f"{public_url(source)} is outside what `lakegate mcp --allow` was given.")
        if kind_of(source) == DATABASE and not inside:  # a driver's options can make it read local files
            raise UsageError(f"{public_url(source)} is a database. Start the server with `--allow` for its URL.")
        if is_local(source):
            below = Path(source).relative_to(inside[0] if inside else "/")
            system = not inside and (source == "/" or any(_within(source, folder) for folder in _SYSTEM))
            if system or any(name.startswith(".") for name in below.parts):
                raise UsageError(
                    f"{source} is a hidden or system file, which may hold secrets. Copy the data elsewhere."
                )
        return source


def _within(source: str, root: str) -> bool:
    if is_local(source) or is_local(root):
        return is_local(source) and is_local(root) and Path(source).is_relative_to(root)
    ours, theirs = urlsplit(source), urlsplit(root)
    path = PurePosixPath(unquote(ours.path) or "/")
    return ours[:2] == theirs[:2] and ".." not in path.parts and path.is_relative_to(unquote(theirs.path) or "/")
