"""Makes the files of a new project, for `kubewright init`."""

import importlib.util
import keyword
import re
import sys

from kubewright.model.errors import Error
from kubewright.model.meta import DNS_LABEL
from kubewright.runtime.operator import Operator
from kubewright.scaffold.files import Files, render_template
from kubewright.scaffold.wheel import own_wheel

BASE_IMAGE = f"python:3.{sys.version_info.minor}-slim"
"""The default base of an operator's image, which has the Python version that is running now."""
_MAX_DOMAIN_LENGTH = 180
"""This leaves room for a plural and a group in a CRD's name, which may have 253 characters."""


def new_project(name: str, domain: str) -> Files:
    """Return the files of a project for the operator `name`, whose API groups end in `domain`."""
    Operator(name)  # This raises if an operator cannot have that name.
    if (
        not re.fullmatch(rf"{DNS_LABEL}(\.{DNS_LABEL})+", domain)
        or len(domain) > _MAX_DOMAIN_LENGTH
    ):
        raise Error(f"{domain!r} is not a domain; give one that you own, such as example.com")
    package = _package_name(name)
    wheel = own_wheel()
    values = {
        "name": name,
        "package": package,
        "domain": domain,
        "wheel": wheel.name,
        "distribution": package.replace("_", "-"),
        "base": BASE_IMAGE,
        "target": f"{package}.main",
    }
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        "Dockerfile": "dockerfile",
        ".dockerignore": "dockerignore",
        ".gitignore": "gitignore",
        ".vscode/launch.json": "launch",
        f"src/{package}/__init__.py": "package",
        f"src/{package}/main.py": "main",
        "tests/test_samples.py": "test_samples",
    }
    files: dict[str, str | bytes] = {
        path: render_template(template, **values) for path, template in templates.items()
    }
    files[f"vendor/{wheel.name}"] = wheel.content
    return files


def _package_name(operator_name: str) -> str:
    """Return a name for the project's package that can be imported, and hides no other module."""
    package = operator_name.replace("-", "_")
    if keyword.iskeyword(package) or package in sys.stdlib_module_names or _is_installed(package):
        return f"{package}_operator"
    return package


def _is_installed(module: str) -> bool:
    spec = importlib.util.find_spec(module)
    return bool(spec and spec.origin)  # A plain folder of that name has a spec, but no origin.
