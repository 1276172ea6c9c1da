"""A small Iceberg REST catalog on loopback, as strict as the published specification and Polaris's habits.

It serves under a prefix, wants a parent namespace before its child, lists a page at a time, chooses each table's
location, and vends no credentials. A request that departs from the specification is refused and noted in `breaches`.
"""

import json
import re
import uuid
from contextlib import contextmanager
from threading import Lock
from urllib.parse import parse_qsl, unquote, urlsplit

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataV1, new_table_metadata
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import update_table_metadata

from tests.relay import QuietHandler, serving

WAREHOUSE, CLIENT, SECRET = "team", "loader", "oauth-secret-5Tz8"
_ROOT = "/api/catalog"

# From open-api/rest-catalog-open-api.yaml in apache/iceberg: each object's required fields, then its optional ones.
_UPDATES = {
    "assign-uuid": ("uuid", ""),
    "upgrade-format-version": ("format-version", ""),
    "add-schema": ("schema", "last-column-id"),
    "set-current-schema": ("schema-id", ""),
    "add-spec": ("spec", ""),
    "set-default-spec": ("spec-id", ""),
    "add-sort-order": ("sort-order", ""),
    "set-default-sort-order": ("sort-order-id", ""),
    "add-snapshot": ("snapshot", ""),
    "set-snapshot-ref": ("ref-name type snapshot-id", "max-ref-age-ms max-snapshot-age-ms min-snapshots-to-keep"),
    "remove-snapshots": ("snapshot-ids", ""),
    "set-location": ("location", ""),
    "set-properties": ("updates", ""),
    "remove-properties": ("removals", ""),
}
_REQUIREMENTS = {
    "assert-create": ("", ""),
    "assert-table-uuid": ("uuid", ""),
    "assert-ref-snapshot-id": ("ref snapshot-id", ""),
    "assert-last-assigned-field-id": ("last-assigned-field-id", ""),
    "assert-current-schema-id": ("current-schema-id", ""),
    "assert-last-assigned-partition-id": ("last-assigned-partition-id", ""),
    "assert-default-spec-id": ("default-spec-id", ""),
    "assert-default-sort-order-id": ("default-sort-order-id", ""),
}
_NESTED = {
    "snapshot": ("snapshot-id timestamp-ms manifest-list summary", "parent-snapshot-id sequence-number schema-id"),
    "schema": ("type fields", "schema-id identifier-field-ids"),
    "spec": ("fields", "spec-id"),
    "sort-order": ("order-id fields", ""),
}
_CREATE_TABLE = ("name schema", "location partition-spec write-order stage-create properties")


class Refusal(Exception):
    """Its arguments are the status and the error's type."""


def _conforms(value, fields, tag=""):
    required, optional = (set(names.split()) for names in fields)
    assert required <= value.keys() <= {*required, *optional, tag}, (value, fields)
    for name in value.keys() & _NESTED.keys():
        _conforms(value[name], _NESTED[name])


class _Handler(QuietHandler):
    def serve(self, body):
        try:
            with self.server.lock:
                status, answer = 200, self._route(body)
        except Refusal as refusal:
            status, kind = refusal.args
            # Like a careless server, it repeats the credentials that it was sent.
            message = f"refused {self.headers.get('Authorization')}"
            answer = {"error": {"message": message, "type": kind, "code": status}}
            if self.path.endswith("/oauth/tokens"):
                answer = {"error": kind, "error_description": body.decode()}
        except (AssertionError, KeyError) as breach:
            self.server.breaches.append((self.command, self.path, breach))
            status, answer = 400, {"error": {"message": repr(breach), "type": "BadRequestException", "code": 400}}
        self.answer(status, json.dumps(answer).encode(), [("Content-Type", "application/json")])

    def _route(self, body):
        server, url = self.server, urlsplit(self.path)
        path, self.query = url.path.removeprefix(f"{_ROOT}/v1/"), dict(parse_qsl(url.query))
        if path == "oauth/tokens":
            return self._token(dict(parse_qsl(body.decode())))
        if self.headers.get("Authorization", "").removeprefix("Bearer ") not in server.tokens:
            raise Refusal(401, "NotAuthorizedException")
        assert not self.headers.get("X-Iceberg-Access-Delegation")
        if status := server.before(self.command, path):
            raise Refusal(status, "ServiceFailureException")
        if path == "config":
            if self.query.get("warehouse") != WAREHOUSE:
                raise Refusal(404, "NoSuchWarehouseException")
            return {"defaults": {}, "overrides": {"prefix": WAREHOUSE}}
        route = re.fullmatch(rf"{WAREHOUSE}/namespaces(?:/([^/]+)(/tables(?:/([^/]+))?)?)?", path)
        assert route
        request = json.loads(body or "{}")
        if not route[1]:
            return self._create_namespace(request) if self.command == "POST" else self._list_namespaces()
        namespace = self._known(tuple(unquote(route[1]).split("\x1f")))
        if not route[2]:
            return {"namespace": namespace, "properties": {}}
        if not route[3]:
            return self._stage(namespace, request) if self.command == "POST" else self._list_tables(namespace)
        name = (*namespace, unquote(route[3]))
        return self._commit(name, request) if self.command == "POST" else self._load(name)

    def _token(self, form):
        wanted = {"grant_type": "client_credentials", "client_id": CLIENT, "client_secret": SECRET}
        if form != {**wanted, "scope": "PRINCIPAL_ROLE:ALL"}:
            raise Refusal(401, "unauthorized_client")
        self.server.tokens.add(token := uuid.uuid4().hex)
        return {"access_token": token, "token_type": "bearer", "expires_in": 3600}

    def _known(self, namespace):
        if namespace and namespace not in self.server.namespaces:
            raise Refusal(404, "NoSuchNamespaceException")
        return namespace

    def _page(self, key, items):
        start = int(self.query.get("pageToken") or 0)
        return {key: items[start : start + 1], "next-page-token": str(start + 1) if items[start + 1 :] else None}

    def _list_namespaces(self):
        parent = self._known(tuple(filter(None, self.query.get("parent", "").split("\x1f"))))
        return self._page("namespaces", sorted(name for name in self.server.namespaces if name[:-1] == parent))

    def _list_tables(self, namespace):
        names = sorted(name[-1] for name in self.server.tables if name[:-1] == namespace)
        return self._page("identifiers", [{"namespace": namespace, "name": name} for name in names])

    def _create_namespace(self, request):
        _conforms(request, ("namespace", "properties"))
        namespace = tuple(request["namespace"])
        self._known(namespace[:-1])
        if namespace in self.server.namespaces:
            raise Refusal(409, "AlreadyExistsException")
        self.server.namespaces.add(namespace)
        return request

    def _location(self, name):
        return "/".join((self.server.store.root, *name))

    def _stage(self, namespace, request):
        _conforms(request, _CREATE_TABLE)
        assert request["stage-create"]
        assert not request.get("location")
        name = (*namespace, request["name"])
        if name in self.server.tables:
            raise Refusal(409, "AlreadyExistsException")
        metadata = new_table_metadata(
            Schema.model_validate(request["schema"]),
            PartitionSpec.model_validate(request["partition-spec"]),
            SortOrder.model_validate(request["write-order"]),
            self._location(name),
            request["properties"],
        )
        return {"metadata": json.loads(metadata.model_dump_json())}

    def _load(self, name):
        if name not in self.server.tables:
            raise Refusal(404, "NoSuchTableException")
        location, metadata = self.server.tables[name]
        return {"metadata-location": location, "metadata": json.loads(metadata.model_dump_json())}

    def _commit(self, name, request):
        _conforms(request, ("requirements updates", "identifier"))
        assert request["identifier"] == {"namespace": list(name[:-1]), "name": name[-1]}
        for requirement in request["requirements"]:
            _conforms(requirement, _REQUIREMENTS[requirement["type"]], "type")
        for update in request["updates"]:
            _conforms(update, _UPDATES[update["action"]], "action")
        commit = CommitTableRequest.model_validate(request)
        previous, base = self.server.tables.get(name, (None, None))
        try:
            for requirement in commit.requirements:
                requirement.validate(base)
        except CommitFailedException:
            raise Refusal(409, "CommitFailedException") from None
        empty = TableMetadataV1.model_construct(location="", last_column_id=-1, schema=Schema())
        metadata = update_table_metadata(base or empty, commit.updates, base is None, previous)
        assert metadata.location == self._location(name)
        location = f"{metadata.location}/metadata/{len(metadata.metadata_log):05}-{uuid.uuid4()}.metadata.json"
        self.server.store.write(location, metadata.model_dump_json().encode())
        self.server.tables[name] = location, metadata
        if status := self.server.after_commit():
            raise Refusal(status, "CommitStateUnknownException")
        return self._load(name)


@contextmanager
def rest_catalog(store, token):
    """Its tables lie in `store`. `before(method, path)` and `after_commit()` may give a status to fail with."""
    state = {"namespaces": set(), "tables": {}, "tokens": {token}, "breaches": [], "lock": Lock()}
    with serving(_Handler, store=store, before=lambda *_: None, after_commit=lambda: None, **state) as server:
        server.uri = server.url + _ROOT
        yield server
    assert server.breaches == []
