"""The ingest API's OpenAPI description. Its schemas come from the models that the API itself uses."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel


def describe_api(request: type[BaseModel], status: type[BaseModel]) -> dict[str, Any]:
    asked, session, error = ({"$ref": f"#/components/schemas/{name}"} for name in ("Request", "Session", "Error"))
    text = {"type": "string"}
    dataset = {"name": "dataset", "in": "query", "schema": text, "description": "Only this dataset's sessions."}

    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    def responses(answer: str, schema: dict[str, Any], refusals: dict[int, str]) -> dict[str, Any]:
        refusals |= {401: "The token is missing or wrong.", 403: "The caller is a web page."}
        refusals |= {503: "The store cannot be reached, or the contract or settings have a mistake."}
        refused = {str(code): {"description": cause, **content(error)} for code, cause in sorted(refusals.items())}
        return {"200": {"description": answer, **content(schema)}, **refused}

    start = {
        "operationId": "startSession",
        "summary": "Start a staging session",
        "requestBody": {"required": True, **content(asked)},
        "responses": responses(
            "Started.",
            session,
            {400: "The body is wrong, or `dataset` is needed.", 404: "No such folder.", 409: "Running or completed."},
        ),
    }
    listing = {
        "operationId": "listSessions",
        "summary": "List the sessions, oldest first",
        "parameters": [dataset],
        "responses": responses("The sessions.", {"type": "array", "items": session}, {}),
    }
    follow = {
        "operationId": "getSession",
        "summary": "Get a session's status",
        "parameters": [{"name": "name", "in": "path", "required": True, "schema": text}, dataset],
        "responses": responses("Its status, also if it errored.", session, {404: "No such session was started."}),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "lakegate ingest API", "version": version("lakegate")},
        "paths": {"/ingest": {"post": start, "get": listing}, "/ingest/{name}": {"get": follow}},
        "security": [{}, {"token": []}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "Request": request.model_json_schema(),
                "Session": status.model_json_schema(),
                "Error": {"type": "object", "properties": {"error": text}, "required": ["error"]},
            },
        },
    }
