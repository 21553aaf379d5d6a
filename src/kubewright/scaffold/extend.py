"""Adds a kind, a version or webhooks to an existing project, for `kubewright create`.

Each addition is a new module, and a line at the end of the main module that imports it. No other
code of the user's is ever edited.
"""

import keyword
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubewright.model import yaml
from kubewright.model.base import hints
from kubewright.model.errors import Error
from kubewright.model.resource import Api, Resource, ResourceMeta
from kubewright.runtime.operator import Operator
from kubewright.scaffold.files import Files, read_template, render_template, write_new_files
from kubewright.scaffold.source import snake_case

_MAX_SAMPLE_STEM_LENGTH = 63 - len("-sample")
"""A sample is named `KIND-sample`, and that must fit in the 63 characters of a DNS label."""


@dataclass(frozen=True)
class Project:
    """An existing project, whose main module imports each of the others."""

    root: Path
    operator: Operator
    package: str
    domain: str
    """The domain that is appended to an API group that has no dot."""

    def add_api(self, group: str, version: str, kind: str, plural: str, scope: str) -> list[str]:
        """Add a kind, or a version if the kind exists, and return the paths of the new files.

        `plural` and `scope` are empty if the user did not give them.
        """
        group = self._full_group(group)
        _check_api_names(group, version, kind)
        versions = self._versions_of(group, kind)
        if any(cls.__api__.version == version for cls in versions):
            raise Error(f"{kind} {version} already exists; nothing was changed")
        if versions:
            return self._add_version(versions[0], version, plural, scope)
        return self._add_kind(group, version, kind, plural, scope or "Namespaced")

    def add_webhook(self, group: str, kind: str, defaulting: bool, validation: bool) -> list[str]:
        """Add a defaulter, a validator or both, and return the path of the new file."""
        if group:
            group = self._full_group(group)
        versions = self._versions_of(group, kind)
        if not versions:
            raise Error(f"this project has no kind {kind}; add it with `kubewright create api`")
        hub = versions[0]
        templates = {}
        if defaulting:
            templates["mutate"] = "defaulter"
        if validation:
            templates["validate"] = "validator"
        existing_actions = {hook.action for hook in self.operator.webhooks if hook.kind is hub}
        for action, template in templates.items():
            if action in existing_actions:
                raise Error(f"{kind} already has a {template}; nothing was changed")
        values = {"package": self.package, "module": hub.__module__, "cls": hub.__name__}
        kw_import = "import kubewright as kw\n\n" if validation else ""
        parts = [render_template("webhooks", **values, kw=kw_import)]
        parts += [render_template(template, **values) for template in templates.values()]
        suffix = "webhooks" if len(templates) > 1 else next(iter(templates.values()))
        return self._add_module(f"{_module_stem(kind)}_{suffix}", "\n\n".join(parts))

    def _add_kind(self, group: str, version: str, kind: str, plural: str, scope: str) -> list[str]:
        api = _validated_api(group, version, kind, plural, scope)
        if any(versions[0].__api__.name == api.name for versions in self.operator.crds()):
            raise Error(f"another kind is already called {api.name}; pass --plural")
        values = self._template_values(api, plural)
        # The children of a cluster-scoped parent cannot take their namespace from it.
        namespace = "" if api.namespaced else ', namespace="default"'
        source = render_template("api", **values, namespace=namespace)
        module = self._module_name(group, kind)
        if keyword.iskeyword(module) or module in ("main", "operator"):
            module = f"{module}_kind"
        sample_name = f"{kind.lower()[:_MAX_SAMPLE_STEM_LENGTH]}-sample"
        sample = render_template("sample", **values, sample=sample_name, quoted=_yaml_scalar(kind))
        return self._add_module(module, source, {f"samples/{module}.yaml": sample})

    def _add_version(self, hub: type[Resource], version: str, plural: str, scope: str) -> list[str]:
        stored = hub.__api__
        stored_scope = "Namespaced" if stored.namespaced else "Cluster"
        if plural not in ("", stored.plural) or scope not in ("", stored_scope):
            raise Error(
                f"every version of {stored.kind} is {stored_scope}, "
                f"and has the plural {stored.plural}"
            )
        api = _validated_api(stored.group, version, stored.kind, stored.plural, stored_scope)
        values = self._template_values(api, stored.plural) | _hub_template_values(hub)
        source = render_template("version", **values, new=api.kind + version.capitalize())
        return self._add_module(f"{self._module_name(api.group, api.kind)}_{version}", source)

    def _template_values(self, api: Api, explicit_plural: str) -> dict[str, str]:
        keywords = ""
        if explicit_plural:
            keywords += f'\n    plural="{explicit_plural}",'
        if not api.namespaced:
            keywords += '\n    scope="Cluster",'
        return {
            "package": self.package,
            "group": api.group,
            "version": api.version,
            "kind": api.kind,
            "keywords": keywords,
        }

    def _module_name(self, group: str, kind: str) -> str:
        """Name a module after its kind, and after its group too if another has that kind."""
        same_name = self._versions_of("", kind)
        if same_name and same_name[0].__api__.group != group:
            return f"{_module_stem(group.partition('.')[0])}_{_module_stem(kind)}"
        return _module_stem(kind)

    def _full_group(self, group: str) -> str:
        """Put a group that has no dot in it under the project's domain."""
        if "." not in group and self.domain:
            return f"{group}.{self.domain}"
        return group

    def _versions_of(self, group: str, kind: str) -> list[type[Resource]]:
        """Return the classes of a kind, with the hub first. An empty `group` matches any."""
        for versions in self.operator.crds():
            api = versions[0].__api__
            if api.kind == kind and group in ("", api.group):
                return versions
        return []

    def _add_module(self, module: str, source: str, other_files: Files | None = None) -> list[str]:
        """Write a module beside the main one, and make the main one import it."""
        assert self.operator.source
        main = self.operator.source.resolve()
        root = self.root.resolve()
        path = main.with_name(f"{module}.py").relative_to(root).as_posix()
        main_content = main.read_bytes()
        written = write_new_files(root, {path: source, **(other_files or {})})
        newline = b"\r\n" if b"\r\n" in main_content else b"\n"
        with main.open("ab") as file:
            if not main_content.endswith(b"\n"):
                file.write(newline)
            file.write(f"import {self.package}.{module}".encode() + newline)
        return written


def _check_api_names(group: str, version: str, kind: str) -> None:
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]*", kind) or _hides_imported_name(kind):
        raise Error(f"{kind!r} cannot be a kind here; use a CamelCase name such as HelloApp")
    if not re.fullmatch(r"v[1-9][0-9]*((alpha|beta)[1-9][0-9]*)?", version):
        raise Error(f"{version!r} is not a version such as v1, v1alpha1 or v2beta1")
    if f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        raise Error(f"{group} is reserved for Kubernetes; use a domain of your own")


def _hides_imported_name(kind: str) -> bool:
    """Tell whether the classes for this kind would hide a name that their module imports."""
    _, _docstring, code = read_template("api").split('"""', 2)
    imports = code.partition("<<")[0]  # The first placeholder comes after the library imports.
    taken = {*re.findall(r"\w+", imports), *keyword.kwlist}
    return not taken.isdisjoint([kind, f"{kind}Spec", f"{kind}Status"])


def _validated_api(group: str, version: str, kind: str, plural: str, scope: str) -> Api:
    """Define the kind once here, so that an invalid name fails before any file is written."""
    # This calls the metaclass, as a class statement would: with a name, the bases and a body.
    cls: Any = ResourceMeta(
        kind,
        (Resource,),
        {},
        register=False,
        group=group,
        version=version,
        plural=plural or None,
        scope=scope,
    )
    api: Api = cls.__api__
    return api


def _hub_template_values(hub: type[Resource]) -> dict[str, str]:
    """Return the names with which a new version reuses the hub's spec and status."""
    spec = hints(hub).get("spec")
    status = hints(hub).get("status")
    if not isinstance(spec, type) or not isinstance(status, type):
        raise Error(f"{hub.__name__} has no plain spec to start from; write the version by hand")
    names_by_module = defaultdict(list)
    for cls in (hub, spec, status):
        names_by_module[cls.__module__].append(cls.__name__)
    imports = [
        f"from {module} import {', '.join(sorted(names))}"
        for module, names in sorted(names_by_module.items())
    ]
    return {
        "hub": hub.__name__,
        "spec": spec.__name__,
        "status": status.__name__,
        "imports": "\n".join(imports),
    }


def _module_stem(name: str) -> str:
    return snake_case(name).rstrip("_")


def _yaml_scalar(text: str) -> str:
    """Quote `text` if YAML would read it as something else, as it would the kind `On`."""
    list_of_one = yaml.dump([[text]])
    return list_of_one.removeprefix("- ").removesuffix("\n")
