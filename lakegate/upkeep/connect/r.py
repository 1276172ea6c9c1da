"""A function for R. R has no Iceberg reader of its own, so it reads what `lakegate export` writes."""

import json
import sys

from lakegate.upkeep.connect.connection import Connection

_FUNCTION = """\
read_lake <- function(table, as_of = NULL) {
  if (!table %in% names(types)) stop("Name one of ", toString(names(types)))
  folder <- tempfile()
  on.exit(unlink(folder, recursive = TRUE))
  file <- file.path(folder, "table.csv")
  arguments <- c("-m", "lakegate", "--project", project, "export", table, "--to", file)
  if (!is.null(as_of)) arguments <- c(arguments, "--as-of", as_of)
  plain <- if (.Platform$OS.type == "unix") "LD_LIBRARY_PATH=" else character()  # R's can break Python
  if (system2(python, shQuote(arguments), stdout = FALSE, env = plain) != 0) stop("lakegate could not export ", table)
  # read.csv would drop carriage returns, and take "" for null. So each of those gets a stand-in.
  text <- readChar(file, file.size(file), useBytes = TRUE)
  text <- gsub('(?<=[,\\n])""(?=[,\\n])', "\\001q\\002", text, perl = TRUE, useBytes = TRUE)
  writeChar(gsub("\\r", "\\001r\\002", text, fixed = TRUE, useBytes = TRUE), file, eos = NULL, useBytes = TRUE)
  frame <- read.csv(file, colClasses = "character", na.strings = "", check.names = FALSE,
                    encoding = "UTF-8", blank.lines.skip = FALSE)
  frame[] <- lapply(frame, function(cells) {
    cells[cells %in% "\\001q\\002"] <- ""
    gsub("\\001q\\002", '"', gsub("\\001r\\002", "\\r", cells, fixed = TRUE), fixed = TRUE)
  })
  typed <- intersect(names(types[[table]]), names(frame))
  frame[typed] <- Map(convert, frame[typed], types[[table]][typed])
  frame
}
# A column stays text if R would change one of its values, as it would a number of 19 digits.
convert <- function(text, type) {
  digits <- nchar(gsub("^[-0.]+|[.]", "", text))
  values <- switch(type,
    boolean = as.logical(text),
    double = suppressWarnings(as.numeric(text)),
    exact = if (all(digits <= 15, na.rm = TRUE)) suppressWarnings(as.numeric(text)) else text,
    date = as.Date(text, "%Y-%m-%d"),
    timestamp = as.POSIXct(text, "UTC", format = "%Y-%m-%dT%H:%M:%OS"))
  if (any(is.na(values) & !is.na(text) & text != "NaN")) text else values
}"""
_KINDS = {
    **dict.fromkeys(("int", "long", "decimal"), "exact"),
    **dict.fromkeys(("float", "double"), "double"),
    **dict.fromkeys(("timestamp", "timestamptz"), "timestamp"),
    "boolean": "boolean",
    "date": "date",
}


def _text(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def r(connection: Connection) -> list[str]:
    tables = {}
    for identifier, table in connection.tables():
        kinds = {field.name: _KINDS.get(str(field.field_type).partition("(")[0]) for field in table.schema().fields}
        tables[identifier] = ", ".join(f"{_text(name)} = {_text(kind)}" for name, kind in kinds.items() if kind)
    return [
        f"python <- {_text(sys.executable)}",
        f"project <- {_text(connection.workspace.folder)}",
        "# Any other column is read as text. After a table gains columns, print this again.",
        "types <- list(",
        ",\n".join(f"  {_text(identifier)} = c({kinds})" for identifier, kinds in tables.items()),
        ")",
        _FUNCTION,
        f"print(head(read_lake({_text(next(iter(tables)))}), 10))",
    ]
