import json
import re
import subprocess
import urllib.parse

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from kubewright.manifests.monitoring import alert_rules, dashboard
from kubewright.manifests.options import Options
from kubewright.model import yaml
from kubewright.testing import eventually
from kubewright.testing.programs import fetch
from kubewright.testing.workspace import free_ports
from support.processes import Copy, http_get, operator_file

OPTIONS = Options(name="op", namespace="default")
BODY = """
    import prometheus_client
    own = prometheus_client.Counter("authors_own", "An author's metric.")

    @operator.reconciler(Widget, owns=[ConfigMap])
    async def reconcile(widget, ctx):
        own.inc()
        letters = {item: len(item) for item in widget.spec.items}
        ctx.measure(kw.Gauge("widget_items", "Letters.", by="item"), letters)
        logging.getLogger("author").info("Hello, %s", "wörld", extra={"size": widget.spec.size})
        if widget.spec.text == "fail":
            raise kw.Failed("Impossible")
        await ctx.apply(ConfigMap(metadata=kw.ObjectMeta(name=widget.metadata.name)))

    @operator.validator(Widget)
    def validate(widget, old): ...
"""


@pytest.fixture
def start(world, workspace, tmp_path):
    def start(*flags, source=world.cluster, **options):
        kubeconfig = source.kubeconfig_for("watched", ["system:masters"], namespace=world.namespace)
        target = operator_file(tmp_path, BODY)
        return Copy(workspace, target, kubeconfig, "-n", world.namespace, *flags, **options)

    return start


@pytest.fixture(scope="module")
def prometheus():
    return fetch("prometheus", "prometheus")


async def test_readiness_says_why_not_while_liveness_holds(start, relay):
    copy = await start(source=relay).ready()
    with relay.refuse():
        relay.cut()
        await eventually(lambda: "widgets.test.kubewright.dev in t-" in copy.probe()[1])
        assert "cannot reach the API server" in copy.probe()[1]
        assert (copy.probe()[0], copy.probe("/healthz")[0], copy.metric("kubewright_ready")) == (
            503,
            200,
            0,
        )
    await copy.ready()


async def test_a_measure_lasts_until_it_is_replaced_or_its_object_goes(start, world):
    def samples():
        return re.findall(r"^widget_items\{(.*)", copy.scrape(), re.M)

    copy, widget = await start().ready(), await world.widget(items=["a"])
    about = f'object_name="w",object_namespace="{world.namespace}"'
    await world.reaches(await world.edit(widget, items=['b"']))
    assert samples() == [f'item="b\\"",{about}}} 2.0']
    await world.client.delete(widget)
    await eventually(lambda: not samples())


async def test_logs_are_json_off_a_terminal_and_name_the_object(start, world):
    copy, widget = start(), await world.widget()
    await world.reaches(widget)
    [record] = [record for record in copy.records if record["logger"] == "author"]
    about = {
        "kind": "Widget",
        "namespace": world.namespace,
        "name": "w",
        "uid": widget.metadata.uid,
    }
    assert record.items() >= (about | {"level": "info", "msg": "Hello, wörld", "size": "1"}).items()
    await start("--log-format=text").says(
        f"info    Widget {world.namespace}/w: Hello, wörld size=1"
    )


@pytest.mark.slow
async def test_a_real_prometheus_scrapes_it_and_answers_every_query(
    start, world, workspace, prometheus, tmp_path
):
    await world.widget("good"), await world.widget("bad", text="fail")
    webhook_port, port = free_ports(2)
    copy = await start("--leader-elect", webhook_port=webhook_port).ready()
    (rules := tmp_path / "rules.yaml").write_text(yaml.dump([alert_rules(OPTIONS)]))
    job = {"job_name": "op-metrics", "static_configs": [{"targets": [copy.metrics]}]}
    timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": timing, "rule_files": [str(rules)], "scrape_configs": [job]}
    (config := tmp_path / "prometheus.yaml").write_text(yaml.dump([settings]))
    flags = f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'data'}"
    workspace.start(
        "prometheus", [prometheus / "prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"]
    )

    def query(text):
        code, body = http_get(
            f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(text)}"
        )
        assert code == 200, body
        return json.loads(body)["data"]["result"]

    await eventually(lambda: query('ALERTS{alertname="ObjectsStalled",controller="widget"}'))
    await eventually(lambda: query("rate(authors_own_total[5m])"))
    panels = [
        target["expr"] for panel in dashboard(OPTIONS)["panels"] for target in panel["targets"]
    ]
    for expression in panels:
        assert query(expression), expression
    for expression in panels + [
        rule["expr"] for rule in alert_rules(OPTIONS)["groups"][0]["rules"]
    ]:
        query(expression)
        names = set(re.findall(r"(\w+)\{job=", expression)) - {"kubewright_shard_slots"}
        assert names
        assert all(query(name) for name in names), expression
    counts = {
        tuple(r["metric"][k] for k in ("condition", "status")): r["value"][1]
        for r in query("kubewright_objects")
    }
    assert counts == {("Ready", "True"): "1", ("Ready", "False"): "1", ("Stalled", "True"): "1"}
    assert copy.metric("controller_runtime_terminal_reconcile_errors_total") == 1
    assert copy.metric('rest_client_requests_total{code="201"') >= 2


@pytest.mark.slow
async def test_promtool_accepts_the_rules_and_the_metrics(start, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text(yaml.dump([alert_rules(OPTIONS)]))
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", rules], check=True)
    copy = await start("--leader-elect", webhook_port=free_ports(1)[0]).ready()
    subprocess.run(["promtool", "check", "metrics"], input=copy.scrape(), text=True, check=True)


async def test_requests_are_spans_inside_their_reconcile(start, world):
    spans = []

    async def collect(request):
        message = ExportTraceServiceRequest.FromString(await request.read())
        spans.extend(
            s for r in message.resource_spans for scope in r.scope_spans for s in scope.spans
        )
        return web.Response()

    await (runner := web.ServerRunner(web.Server(collect))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    endpoint = f"http://127.0.0.1:{runner.addresses[0][1]}"
    start("--trace", OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_BSP_SCHEDULE_DELAY="100")
    await world.widget()
    [whole] = await eventually(lambda: [span for span in spans if span.name == "reconcile Widget"])
    assert [span.name for span in spans if span.parent_span_id == whole.span_id] == ["PATCH"] * 2
    await runner.cleanup()
