"""The comment at the top of each generated file, by which a later run recognizes the file."""

from kubewright.model import yaml
from kubewright.model.codec import Json

GENERATED = "Written by `kubewright manifests`. Run it again rather than editing this."


def generated_yaml(*objects: Json) -> str:
    """Return the text of a YAML file that holds the header and these objects."""
    return f"# {GENERATED}\n{yaml.dump(objects)}"
