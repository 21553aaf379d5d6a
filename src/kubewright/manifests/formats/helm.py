"""A Helm chart.

The templates are the plain manifests, made with stand-in values that are then swapped for Helm's
expressions. So the chart cannot come to differ from the other forms.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from kubewright.manifests import rbac, webhooks
from kubewright.manifests.crd import crds
from kubewright.manifests.formats import GENERATED, Release, document, split_image
from kubewright.manifests.monitoring import monitoring
from kubewright.manifests.options import Json, Options
from kubewright.manifests.workload import RESOURCES, workload
from kubewright.model import yaml
from kubewright.runtime.base import well_known
from kubewright.runtime.leaderelection.shards import MAX_SHARDS
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers

_HOME, _WATCHED = "zz-release-ns", "zz-watched-ns"
_POD = "imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName"
_ARGS = """\
{{- $args := list "--leader-elect" }}
{{- with .Values.shards }}{{ $args = append $args (printf "--shards=%d" (int .)) }}{{ end }}
{{- range .Values.watchNamespaces }}{{ $args = append $args (printf "--namespace=%s" .) }}{{ end }}
{{- $image := .Values.image.repository }}
{{- with .Values.image.tag }}{{ $image = printf "%s:%s" $image . }}{{ end }}
"""
# In templates/, not in crds/, which Helm never upgrades. `keep` saves them from `helm uninstall`.
_CRDS = f"""\
{{{{- if .Values.crds.install }}}}
{{{{- range $path, $_ := .Files.Glob "files/*.yaml" }}}}
{{{{- $crd := $.Files.Get $path | replace "{_HOME}" (quote $.Release.Namespace) | fromYaml }}}}
{{{{- $notes := dict "helm.sh/resource-policy" "keep" }}}}
{{{{- if and $.Values.certManager.enabled $crd.spec.conversion }}}}
{{{{- $_ := set $notes "cert-manager.io/inject-ca-from" (printf "%s/NAME-webhook" $.Release.Namespace) }}}}
{{{{- end }}}}
{{{{- $_ := set $crd.metadata "annotations" $notes }}}}
---
{{{{ toYaml $crd }}}}
{{{{- end }}}}
{{{{- end }}}}
"""  # noqa: E501


def files(operator: Operator, options: Options, release: Release) -> dict[str, str]:
    base = replace(options, namespace=_HOME, watch=(), cert_manager=False, shards=0)
    chart = {"apiVersion": "v2", "name": operator.name, "description": release.description}
    chart |= {"type": "application", "version": release.version, "appVersion": release.version}
    account = base.object("v1", "ServiceAccount", base.name, _HOME)

    def varied(make: Callable[[Options], str], *, by_scope: bool) -> str:
        def scoped(options: Options) -> str:
            confined = make(replace(options, watch=(_WATCHED,))) if by_scope else make(options)
            return _if(".Values.watchNamespaces", confined, make(options))

        managed = replace(base, cert_manager=True)
        return _if(".Values.certManager.enabled", scoped(managed), scoped(base))

    def hooks(o: Options) -> str:
        return _text([*webhooks.serving(operator, o), *webhooks.configurations(operator, o)])

    templates = {
        "crds": _CRDS.replace("NAME", base.name),
        "rbac": _text([account]) + varied(lambda o: _roles(operator, o), by_scope=True),
        "workload": _ARGS + varied(lambda o: _workload(operator, o), by_scope=False),
        "webhooks": varied(hooks, by_scope=True) if callers(operator) else "",
        "monitoring": _if(
            ".Values.monitoring.enabled", _text(monitoring(base, operator.alerts)), ""
        ),
    }
    values = _values(operator, options, release)
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": GENERATED}
    return {
        "Chart.yaml": document(chart | {"kubeVersion": ">=1.30.0-0"}),
        "values.yaml": f"# {GENERATED}\n" + "".join(map(_documented, values.items())),
        "values.schema.json": json.dumps(schema | _schema(values, operator), indent=2) + "\n",
        **{f"files/{crd['metadata']['name']}.yaml": document(crd) for crd in crds(operator, base)},
        **{
            f"templates/{name}.yaml": f"{{{{- /* {GENERATED} */}}}}\n{text}"
            for name, text in templates.items()
            if text
        },
    }


def _values(operator: Operator, options: Options, release: Release) -> dict[str, tuple[Any, str]]:
    repository, tag, digest = split_image(options.image or f"{operator.name}:{release.version}")
    tag = f"{tag or 'latest'}@{digest}" if digest else tag  # so that a new tag drops the old digest
    image = {"repository": repository, "tag": tag, "pullPolicy": "IfNotPresent"}
    return {
        "image": (image, "The operator's image."),
        "replicas": (options.replicas, "Copies of the operator. Those that do not work stand by."),
        "shards": (
            options.shards,
            "How many copies work at once, each on its share. 0 is one, on all.",
        ),
        "watchNamespaces": (
            list(options.watch),
            "Confines it to these namespaces; none means all.",
        ),
        "crds": ({"install": True}, "The CRDs are upgraded with the release, and outlive it."),
        "certManager": ({"enabled": options.cert_manager}, "For the webhooks' certificate."),
        "monitoring": (
            {"enabled": options.monitoring},
            "A ServiceMonitor, alerts and a dashboard.",
        ),
        "extraArgs": ([], "Further flags of `kubewright run`."),
        "env": ([], "As in a container."),
        "resources": (RESOURCES, "As in a container."),
        "podAnnotations": ({}, "For the operator's pods."),
        **{
            name: (empty, "As in a pod.")
            for name, empty in zip(_POD, ([], {}, [], {}, ""), strict=True)
        },
    }


def _documented(item: tuple[str, tuple[Any, str]]) -> str:
    name, (value, comment) = item
    return f"\n# {comment}\n{yaml.dump([{name: value}])}"


def _schema(values: dict[str, tuple[Any, str]], operator: Operator) -> Json:
    types = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
    properties: Json = {"global": {"type": "object"}}  # Helm passes it to every subchart
    for name, (value, comment) in values.items():
        properties[name] = {"description": comment, "type": types[type(value)]}
        if name in ("image", "crds", "certManager", "monitoring"):
            inner = {key: {"type": types[type(item)]} for key, item in value.items()}
            properties[name] |= {"properties": inner, "additionalProperties": False}
    properties["replicas"]["minimum"] = 0
    properties["shards"] |= {"minimum": 0, "maximum": MAX_SHARDS if operator.shardable else 0}
    properties["image"]["properties"]["pullPolicy"]["enum"] = ["Always", "IfNotPresent", "Never"]
    for name in ("watchNamespaces", "extraArgs"):
        properties[name]["items"] = {"type": "string", "minLength": 1}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _roles(operator: Operator, options: Options) -> str:
    objects = list(rbac.roles(operator, options))
    each = [obj for obj in objects if obj["metadata"].get("namespace") == _WATCHED]
    once = _text(obj for obj in objects if obj not in each)
    if not each:
        return once
    return f"{once}{{{{- range uniq .Values.watchNamespaces }}}}\n{_text(each)}{{{{- end }}}}\n"


def _workload(operator: Operator, options: Options) -> str:
    deployment, budget = workload(operator, options)
    template = deployment["spec"]["template"]
    [container] = template["spec"]["containers"]
    further = "".join(f" `{argument}`" for argument in container["args"][1:])
    deployment["spec"]["replicas"] = _value(".Values.replicas")
    template["metadata"]["annotations"] = _value(".Values.podAnnotations")
    template["spec"] |= {name: _value(f".Values.{name}") for name in _POD}
    container |= {name: _value(f".Values.{name}") for name in ("env", "resources")}
    container["image"], container["imagePullPolicy"] = map(
        _value, ("$image", ".Values.image.pullPolicy")
    )
    container["args"] = _value(f"(concat $args (list{further}) .Values.extraArgs)")
    return _text([deployment, budget])


def _value(expression: str) -> str:
    return f"zz-value-{expression.encode().hex()}"


def _text(objects: Iterable[Json]) -> str:
    listed = list(objects)
    for obj in listed:  # Helm keeps its own record of what belongs to a release
        obj["metadata"]["labels"].pop(well_known.INSTALLATION, None)
    text = "".join(f"---\n{yaml.dump([obj])}" for obj in listed).replace("{{", '{{ "{{" }}')
    text = re.sub(
        r"zz-value-(\w+)", lambda m: f"{{{{ toJson {bytes.fromhex(m[1]).decode()} }}}}", text
    )
    text = re.sub(
        rf"values:\n +- {_WATCHED}", "values: {{ toJson $.Values.watchNamespaces }}", text
    )
    text = re.sub(rf"(?<=[:-] ){_HOME}$", "{{ quote $.Release.Namespace }}", text, flags=re.M)
    return text.replace(_HOME, "{{ $.Release.Namespace }}").replace(_WATCHED, "{{ quote . }}")


def _if(condition: str, yes: str, no: str) -> str:
    if yes == no:
        return yes
    otherwise = f"{{{{- else }}}}\n{no}" if no else ""
    return f"{{{{- if {condition} }}}}\n{yes}{otherwise}{{{{- end }}}}\n"
