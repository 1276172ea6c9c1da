"""Which of the files that a load passes over look like data, and so deserve a warning."""

import mimetypes
import re
from collections.abc import Iterable

from lakegate.readers.formats import FORMATS
from lakegate.sources.discovery import UNKNOWN_FORMAT

_NO_DATA = re.compile(
    r"(^|/)(makefile|dockerfile|md5sums?|sha\d*sums?)$"
    r"|\.(pdf|docx?|odt|rtf|pptx?|md|rst|tex|bib|html?|css)$"
    r"|\.(js|py|ipynb|r|rmd|qmd|do|sps|sas|sh|bat|exe|dll)$"
    r"|\.(ya?ml|toml|ini|cfg|conf|lock|log|md5|sha\d*|sig|xsd|xslt?|dtd|avsc)$",
    re.IGNORECASE,
)


def unread_data(passed_over: Iterable[tuple[str, str]]) -> list[str]:
    """A warning for each file that cannot be read and is no document, picture, program or setting."""
    lacking_extras = {kind.unavailable for kind in FORMATS.values()}
    return [
        f"{path} is not loaded: {reason}."
        for path, reason in passed_over
        if reason in lacking_extras or (reason == UNKNOWN_FORMAT and _may_be_data(path))
    ]


def _may_be_data(path: str) -> bool:
    media_type = mimetypes.guess_type(path)[0] or ""
    is_media = media_type.startswith(("image/", "audio/", "video/", "font/")) and not media_type.endswith("/fits")
    return not (is_media or _NO_DATA.search(path))
