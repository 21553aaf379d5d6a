"""What makes the API server call an operator's webhooks."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from kubewright.manifests import rbac
from kubewright.manifests.options import WEBHOOK_PORT, Json, Options
from kubewright.model.resource import Api
from kubewright.model.selector import Selector
from kubewright.runtime.base.apis import CONFIGURATIONS, CRD, LEASE, SECRET
from kubewright.runtime.operator import Operator, Webhook
from kubewright.runtime.webhooks.registration import callers, secret_name


class _OwnObject(NamedTuple):
    """Names an object that the operator needs in order to start."""

    group: str
    kind: str
    namespace: str
    name: str


def address(options: Options, path: str) -> Json:
    if options.webhook_url:
        return {"url": options.webhook_url + path}
    name = f"{options.name}-webhook"
    return {"service": {"name": name, "namespace": options.namespace, "path": path, "port": 443}}


def injection(options: Options) -> Json:
    """Metadata that asks cert-manager for the caBundle. Otherwise the operator fills it in."""
    source = {"cert-manager.io/inject-ca-from": f"{options.namespace}/{options.name}-webhook"}
    return {"annotations": source} if options.cert_manager else {}


def serving(operator: Operator, options: Options) -> Iterator[Json]:
    """The Service and the certificate."""
    if not callers(operator):
        return
    name, namespace = f"{options.name}-webhook", options.namespace
    if not options.webhook_url:
        port = {"name": "webhook", "port": 443, "targetPort": WEBHOOK_PORT}
        spec = {"selector": options.labels, "ports": [port]}
        yield options.object("v1", "Service", name, namespace, spec=spec)
    if not options.cert_manager:  # made here, so that the operator need not be able to create any
        yield options.object("v1", "Secret", secret_name(operator), namespace)
        return
    # A lasting authority, so that renewing the serving certificate changes no caBundle.
    authority: Json = {"isCA": True, "commonName": f"{name}-ca", "duration": "87600h"}
    authority |= {"secretName": f"{name}-ca", "privateKey": {"rotationPolicy": "Never"}}
    leaf = {"dnsNames": [f"{name}.{namespace}.svc"], "secretName": secret_name(operator)}
    for suffix, issuer, certificate in (
        ("-ca", {"selfSigned": {}}, authority),
        ("", {"ca": {"secretName": f"{name}-ca"}}, leaf),
    ):
        spec = {**certificate, "issuerRef": {"kind": "Issuer", "name": name + suffix}}
        yield options.object("cert-manager.io/v1", "Issuer", name + suffix, namespace, spec=issuer)
        yield options.object(
            "cert-manager.io/v1", "Certificate", name + suffix, namespace, spec=spec
        )


def configurations(operator: Operator, options: Options) -> Iterator[Json]:
    for action, api in CONFIGURATIONS.items():
        hooks = sorted((h for h in operator.webhooks if h.action == action), key=lambda h: h.path)
        if hooks:
            entries = [
                entry(hook, options) | _exemption(operator, options, hook.kind.__api__)
                for hook in hooks
            ]
            obj = options.object(api.api_version, api.kind, operator.name, None, webhooks=entries)
            obj["metadata"] |= injection(options)
            yield obj


def _exemption(operator: Operator, options: Options, api: Api) -> Json:
    """Keep a webhook from the operator's own objects, which are written while it cannot answer.

    They are matched by name, since anyone could put a label on an object to escape a validator.
    """
    if api.namespaced and not options.webhook_url:  # its whole namespace is exempt
        return {}
    tests = []
    for own in _own_objects(operator, options):
        if (own.group, own.kind) == (api.group, api.kind):
            test = f"request.name == {json.dumps(own.name)}"
            if own.namespace:
                test += f" && request.namespace == {json.dumps(own.namespace)}"
            tests.append(test)
    if not tests:
        return {}
    expression = f"!has(request.name) || !({' || '.join(tests)})"  # generateName leaves it out
    return {"matchConditions": [{"name": "not-the-operators-own", "expression": expression}]}


def _own_objects(operator: Operator, options: Options) -> Iterator[_OwnObject]:
    yield _OwnObject(SECRET.group, SECRET.kind, options.namespace, secret_name(operator))
    yield _OwnObject(LEASE.group, LEASE.kind, options.namespace, operator.name)
    for versions in operator.crds():
        yield _OwnObject(CRD.group, CRD.kind, "", versions[0].__api__.name)
    for obj in rbac.roles(operator, options):
        group = obj["apiVersion"].partition("/")[0]
        metadata = obj["metadata"]
        yield _OwnObject(group, obj["kind"], metadata.get("namespace", ""), metadata["name"])


def entry(hook: Webhook, options: Options) -> Json:
    api = hook.kind.__api__
    rule = {"apiGroups": [api.group], "apiVersions": [api.version], "resources": [api.plural]}
    found: Json = {
        "name": f"{api.version}.{api.name}.{hook.action}.kubewright.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": address(options, hook.path),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "timeoutSeconds": 10,
        "rules": [rule | {"operations": list(hook.operations)}],
    }
    scope, label = [], "kubernetes.io/metadata.name"
    if options.watch and api.namespaced:
        scope.append({"key": label, "operator": "In", "values": sorted(options.watch)})
    if api.external and not options.webhook_url:  # or its own pods could never start again
        spared = ["kube-system", options.namespace]
        scope.append({"key": label, "operator": "NotIn", "values": spared})
    if scope:
        found["namespaceSelector"] = {"matchExpressions": scope}
    if selector := Selector.of(hook.labels):
        found["objectSelector"] = {"matchExpressions": selector.expressions()}
    return found
