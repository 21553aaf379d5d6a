"""Which versions the data can move to. A node that has run one can never go back."""

import re

import kubewright as kw
from kubewright.operators.opensearch.api import SOON, Api
from kubewright.operators.opensearch.record import Record
from kubewright.operators.opensearch.view import View

LAST_MINOR = {2: 19}


def parsed(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def note(record: Record, view: View, all_present: bool) -> None:
    running = sorted(
        (".".join(map(str, parsed(n.version))) for n in view.nodes.values()), key=parsed
    )
    record.newest = max(record.newest, running[-1], key=parsed)
    if all_present or not record.oldest:
        record.oldest = running[0]


async def vet(wanted: str, record: Record, api: Api, view: View) -> None:
    if not record.newest:
        return
    to, oldest, newest = map(parsed, (wanted, record.oldest, record.newest))
    if to < newest:
        raise kw.Failed("Downgrade", f"nodes have run {record.newest}, so cannot go to {wanted}")
    if to[0] == newest[0]:
        return
    if to[0] > oldest[0] + 1:
        raise kw.Failed("SkippedVersion", f"from {record.oldest}, go to {oldest[0] + 1}.x first")
    if oldest[1] < (minor := LAST_MINOR.get(oldest[0], 0)):
        raise kw.Failed("SkippedVersion", f"from {record.oldest}, go to {oldest[0]}.{minor} first")
    if not view.manager:
        raise kw.Wait("NoManager", f"the indices cannot be checked: {view.problem}", SOON)
    for index in await api.indices():
        if (made := parsed(index.created_by)[0]) < to[0] - 1 or made in (6, 7):  # by Elasticsearch
            raise kw.Failed("OldIndex", f"reindex {index.name}, which {index.created_by} made")
