"""Each object goes to every other version and back, and must come back the same."""

from collections.abc import Iterator, Sequence

from kubewright.insight.diff import differences
from kubewright.insight.lines import definition
from kubewright.model.base import reads_alike
from kubewright.model.codec import convert
from kubewright.model.resource import Resource
from kubewright.model.schema import schema_of
from kubewright.runtime.base.result import result_of
from kubewright.runtime.operator import Conversion
from kubewright.runtime.webhooks.conversion import to_version
from kubewright.testing.verifier.harness.changes import changes_of
from kubewright.testing.verifier.harness.samples import Ident
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Finding


def round_trips(
    conversions: Sequence[Conversion], objects: Sequence[Json]
) -> Iterator[tuple[Json, Finding | None]]:
    """The objects are tried in each version, and with each change that its schema allows."""
    for conversion in conversions:
        api = conversion.hub.__api__
        for obj in (obj for obj in objects if Ident.of(obj)[:2] == (api.group, api.kind)):
            for cls in (conversion.hub, conversion.old):
                try:
                    start = to_version(conversions, obj, cls.__api__.api_version)
                except Exception:
                    continue  # the round trip from its own version reports that
                changes = changes_of(start, schema_of(cls, descriptions=False), objects)
                for data in (start, *(change.after for change in changes)):
                    yield data, _loss(conversions, conversion, cls, data)


def _loss(
    conversions: Sequence[Conversion], conversion: Conversion, cls: type[Resource], data: Json
) -> Finding | None:
    from_hub = cls is conversion.hub
    here, there = cls.__api__, (conversion.old if from_hub else conversion.hub).__api__
    step = f"{Ident.of(data)} went from {here.version} to {there.version} and back"
    function = first = conversion.down if from_hub else conversion.up
    try:
        away = to_version(conversions, data, there.api_version)
        function = conversion.up if from_hub else conversion.down
        back = to_version(conversions, away, here.api_version)
        before, after = (convert(side | {"metadata": {}}, cls) for side in (data, back))
    except Exception as error:
        problem = f"it cannot be converted: {result_of(error).message}"
        return Finding(step=step, problem=problem, line=definition(function))
    if reads_alike(before, after):
        return None
    lost = list(differences(before.to_dict(), after.to_dict()))
    problem = "a conversion loses data; keep what the other version lacks in an annotation"
    return Finding(step=step, problem=problem, line=definition(first), differences=lost)
