"""Promise 10: a Secret's value is in no repr, log, error, Event or status."""

import base64
import json

import rich.pretty

import kubewright as kw
from kubewright.k8s.core.v1 import Secret
from kubewright.testing import eventually
from support.kinds import Widget
from support.processes import Copy, operator_file
from support.world import secret

MARKER = "s3cr3t/m@rker\"'"
FORMS = "s3cr3t", base64.b64encode(MARKER.encode()).decode()[:8]


def test_reprs_hide_values_but_show_keys():
    copied = {"kubectl.kubernetes.io/last-applied-configuration": MARKER}
    obj = Secret(
        metadata=kw.ObjectMeta(annotations=copied),
        data={"a": MARKER.encode()},
        string_data={"b": MARKER},
    )
    for text in (repr(obj), str([obj]), rich.pretty.pretty_repr(obj)):
        assert "s3cr3t" not in text
        assert "'a': '***'" in text


async def test_no_outcome_of_a_reconcile_leaks_a_secret(world, workspace, tmp_path):
    target = operator_file(
        tmp_path,
        """
        import base64, urllib.parse

        @operator.reconciler(Widget, owns=[Secret], reads=[Secret])
        async def reconcile(widget, ctx):
            source = await ctx.need(Secret, "s")
            text = source.data["password"].decode()
            logging.getLogger("author").info("%s %r", text, source.data, extra={"x": text})
            ctx.event("Told", f"{source.to_dict()} {urllib.parse.quote(text, safe='')}")
            ctx.condition("Told", True, "Told", text)
            match widget.metadata.name:
                case "raises":
                    int(text)
                case "fails":
                    raise kw.Failed("Bad", text)
                case "invalid":
                    meta = kw.ObjectMeta(name="c", labels={"a": text})
                    await ctx.apply(Secret(metadata=meta, string_data={"k": text}))
                case "undecodable":
                    kw.from_dict({"data": {"k": text}}, Secret)
        """,
    )
    await world.client.create(secret("s", password=MARKER))
    reasons = {"raises": "Error", "fails": "Bad", "invalid": "Invalid", "undecodable": "Error"}
    admin = world.cluster.kubeconfig
    copy = Copy(workspace, target, admin, "-n", world.namespace, "--log-level=debug")
    widgets = [await world.widget(name) for name in reasons]
    for widget in widgets:
        await world.reaches(widget, reasons[widget.metadata.name])

    async def all_events():
        return len(events := await world.events()) == 8 and events

    public = [copy.log, json.dumps(await eventually(all_events))]
    public += [json.dumps(await world.status(widget)) for widget in widgets]
    for text in public:
        assert "***" in text
        assert not any(form in text for form in FORMS), text


async def test_watching_and_applying_store_no_body_in_annotations(world, op):
    big = "x" * 300_000

    @op.reconciler(Secret, owns=[Secret], labels={"source": "yes"})
    async def reconcile(source, ctx):
        await ctx.apply(Secret(metadata=kw.ObjectMeta(name="copy"), data=source.data))

    source = secret("s", k=big)
    source.metadata.labels["source"] = "yes"
    source = await world.client.create(source)
    async with world.run(op) as running:
        await running.settle()
    assert await world.get(source) == source
    copied = await world.client.get(Secret, "copy")
    assert copied.data == {"k": big.encode()}
    assert len(json.dumps(copied.metadata.annotations)) < 200


async def test_the_address_in_a_connection_secret_is_no_secret(world, op):
    @op.reconciler(Widget, reads=[Secret])
    async def reconcile(widget, ctx):
        await ctx.need(Secret, "s")
        raise kw.Wait("Starting", "shop-0 was given hunter2")

    binding = secret("s", database="shop", password="hunter2")
    binding.type = "servicebinding.io/postgresql"
    await world.client.create(binding)
    async with world.run(op):
        ready = await world.reaches(await world.widget(), "Starting")
    assert ready["message"] == "shop-0 was given ***"
