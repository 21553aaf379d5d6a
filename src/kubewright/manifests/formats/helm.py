"""Builds a Helm chart.

The templates are made from the plain manifests, so the chart cannot come to differ from the other
formats. There are two techniques:

- Where a chart value is copied into a manifest, the manifest is built with a placeholder that
  starts with `zz-`. In the YAML text, the placeholder is then replaced by a Helm expression.
- Where a chart value changes which objects exist, the manifests are built both ways, and put into
  the branches of an `if`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from kubewright.manifests import rbac, webhooks
from kubewright.manifests.crd import crds
from kubewright.manifests.formats import helm_values
from kubewright.manifests.formats.header import GENERATED, generated_yaml
from kubewright.manifests.formats.release import Release
from kubewright.manifests.monitoring import monitoring_objects
from kubewright.manifests.options import Options
from kubewright.manifests.workload import workload
from kubewright.model import yaml
from kubewright.model.codec import Json
from kubewright.runtime.base import well_known
from kubewright.runtime.operator import Operator
from kubewright.runtime.webhooks.registration import callers

_RELEASE_NAMESPACE = "zz-release-ns"
"""The placeholder for the namespace that the chart is installed in."""
_WATCHED_NAMESPACE = "zz-watched-ns"
"""The placeholder for each item of the value `watchNamespaces`."""
_EXPRESSION_PREFIX = "zz-value-"
"""Starts the placeholder for any Helm expression, which follows it in hex."""

_WORKLOAD_VARIABLES = """\
{{- $args := list "--leader-elect" }}
{{- with .Values.shards }}{{ $args = append $args (printf "--shards=%d" (int .)) }}{{ end }}
{{- range .Values.watchNamespaces }}{{ $args = append $args (printf "--namespace=%s" .) }}{{ end }}
{{- $image := .Values.image.repository }}
{{- with .Values.image.tag }}{{ $image = printf "%s:%s" $image . }}{{ end }}
"""
# The CRDs come from a template, because Helm never upgrades those in crds/. The policy `keep`
# saves them, and so their objects, from `helm uninstall`. NAME stands for the installation's name.
_CRDS_TEMPLATE = """\
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | replace "zz-release-ns" (quote $.Release.Namespace) | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" }}
{{- if and $.Values.certManager.enabled $crd.spec.conversion }}
{{- $certificate := printf "%s/NAME-webhook" $.Release.Namespace }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" $certificate }}
{{- end }}
{{- $_ := set $crd.metadata "annotations" $annotations }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
"""

_Renderer = Callable[[Operator, Options], str]
"""Returns the template text for some of the objects, under one choice of options."""


def files(operator: Operator, options: Options, release: Release) -> dict[str, str]:
    """Return the text of each file of the chart, by its path."""
    chart = {
        "apiVersion": "v2",
        "name": operator.name,
        "description": release.description,
        "type": "application",
        "version": release.version,
        "appVersion": release.version,
        "kubeVersion": ">=1.30.0-0",
    }
    values = helm_values.chart_values(operator, options, release)
    texts = {
        "Chart.yaml": generated_yaml(chart),
        "values.yaml": helm_values.values_file(values),
        "values.schema.json": helm_values.schema_file(values, operator),
    }
    # The user's options are only the defaults of the values. The templates must not depend on them.
    neutral = replace(options, namespace=_RELEASE_NAMESPACE, watch=(), cert_manager=False, shards=0)
    for crd in crds(operator, neutral):
        texts[f"files/{crd['metadata']['name']}.yaml"] = generated_yaml(crd)
    for name, template in _templates(operator, neutral).items():
        texts[f"templates/{name}.yaml"] = "{{- /* " + GENERATED + " */}}\n" + template
    return texts


def _templates(operator: Operator, options: Options) -> dict[str, str]:
    account = options.manifest("v1", "ServiceAccount", options.name, _RELEASE_NAMESPACE)
    templates = {
        "crds": _CRDS_TEMPLATE.replace("NAME", options.name),
        "rbac": _to_template([account]) + _render_all_ways(_roles, operator, options),
        "workload": _WORKLOAD_VARIABLES + _branch_on_cert_manager(_workload, operator, options),
    }
    if callers(operator):
        templates["webhooks"] = _render_all_ways(_webhooks, operator, options)
    monitoring = _to_template(monitoring_objects(options, operator.alerts))
    templates["monitoring"] = _if_else(".Values.monitoring.enabled", monitoring, "")
    return templates


def _render_all_ways(render: _Renderer, operator: Operator, options: Options) -> str:
    """Render with and without cert-manager, and within each, with and without `watchNamespaces`."""

    def branch_on_namespaces(operator: Operator, options: Options) -> str:
        in_some = render(operator, replace(options, watch=(_WATCHED_NAMESPACE,)))
        in_all = render(operator, options)
        return _if_else(".Values.watchNamespaces", in_some, in_all)

    return _branch_on_cert_manager(branch_on_namespaces, operator, options)


def _branch_on_cert_manager(render: _Renderer, operator: Operator, options: Options) -> str:
    enabled = render(operator, replace(options, cert_manager=True))
    disabled = render(operator, options)
    return _if_else(".Values.certManager.enabled", enabled, disabled)


def _roles(operator: Operator, options: Options) -> str:
    once = []
    per_namespace = []
    for obj in rbac.roles(operator, options):
        if obj["metadata"].get("namespace") == _WATCHED_NAMESPACE:
            per_namespace.append(obj)
        else:
            once.append(obj)
    text = _to_template(once)
    if per_namespace:
        text += "{{- range uniq .Values.watchNamespaces }}\n"
        text += _to_template(per_namespace)
        text += "{{- end }}\n"
    return text


def _webhooks(operator: Operator, options: Options) -> str:
    objects = list(webhooks.service_and_certificate(operator, options))
    objects += webhooks.configurations(operator, options)
    return _to_template(objects)


def _workload(operator: Operator, options: Options) -> str:
    deployment, budget = workload(operator, options)
    deployment["spec"]["replicas"] = _placeholder(".Values.replicas")
    template = deployment["spec"]["template"]
    template["metadata"]["annotations"] = _placeholder(".Values.podAnnotations")
    for name in helm_values.POD_SPEC_VALUES:
        template["spec"][name] = _placeholder(f".Values.{name}")
    [container] = template["spec"]["containers"]
    container["env"] = _placeholder(".Values.env")
    container["resources"] = _placeholder(".Values.resources")
    container["image"] = _placeholder("$image")
    container["imagePullPolicy"] = _placeholder(".Values.image.pullPolicy")
    # The first argument is --leader-elect, which $args already holds.
    fixed_args = "".join(f" `{argument}`" for argument in container["args"][1:])
    container["args"] = _placeholder(f"(concat $args (list{fixed_args}) .Values.extraArgs)")
    return _to_template([deployment, budget])


def _placeholder(expression: str) -> str:
    """Return a word that stands for a Helm expression, and that YAML neither quotes nor wraps."""
    return _EXPRESSION_PREFIX + expression.encode().hex()


def _expand_placeholder(match: re.Match[str]) -> str:
    return "{{ toJson " + bytes.fromhex(match[1]).decode() + " }}"


def _to_template(objects: Iterable[Json]) -> str:
    """Write objects as YAML, and replace the placeholders in it with Helm expressions."""
    text = ""
    for obj in objects:
        # Helm keeps its own record of what belongs to a release.
        obj["metadata"]["labels"].pop(well_known.INSTALLATION, None)
        text += f"---\n{yaml.dump([obj])}"
    text = text.replace("{{", '{{ "{{" }}')  # The dashboard has braces that are not for Helm.
    text = re.sub(rf"{_EXPRESSION_PREFIX}(\w+)", _expand_placeholder, text)
    # A webhook's namespaceSelector takes the whole list. Anywhere else, the text is in a `range`.
    whole_list = "values: {{ toJson $.Values.watchNamespaces }}"
    text = re.sub(rf"values:\n +- {_WATCHED_NAMESPACE}", whole_list, text)
    text = text.replace(_WATCHED_NAMESPACE, "{{ quote . }}")
    # A namespace that is a whole value is quoted, so that one such as "123" stays a string.
    quoted = "{{ quote $.Release.Namespace }}"
    text = re.sub(rf"(?<=[:-] ){_RELEASE_NAMESPACE}$", quoted, text, flags=re.MULTILINE)
    return text.replace(_RELEASE_NAMESPACE, "{{ $.Release.Namespace }}")


def _if_else(condition: str, when_true: str, when_false: str) -> str:
    if when_true == when_false:
        return when_true
    text = "{{- if " + condition + " }}\n" + when_true
    if when_false:
        text += "{{- else }}\n" + when_false
    return text + "{{- end }}\n"
