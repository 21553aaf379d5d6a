"""Settings are read from text, refused by name, and reach all of the author's code."""

import asyncio
import signal
import subprocess
import sys
from typing import Annotated

import pytest

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap
from kubewright.testing import eventually, running, verify
from support.dev import Dev
from support.kinds import Widget
from support.operators import configured
from support.operators.configured import Greeter, Settings
from support.processes import Copy, cli, environment, refusal
from support.world import meta

LOADER = configured.operator.settings_loader
TOKEN = "s3cret-token"


class Small(kw.Model):
    word: str = "default"


def load(*assignments, **variables):
    return LOADER.load(["greeting=hi", *assignments], variables)


@pytest.mark.parametrize(
    ("assignment", "key", "value"),
    [
        ("greeting=007", "greeting", "007"),
        ("greeting=a=b, c", "greeting", "a=b, c"),
        ("max-size=3", "maxSize", 3),
        ("maxSize=3", "maxSize", 3),
        ("verbose=true", "verbose", True),
        ("zones=a, 1", "zones", ["a", "1"]),
        ("zones=", "zones", []),
        ('zones=["a,b"]', "zones", ["a,b"]),
        ('mirrors=[{"host": "a", "weight": 0.5}]', "mirrors", [{"host": "a", "weight": 0.5}]),
        ("interval=90s", "interval", "90s"),
        ("memory=0.5", "memory", "0.5"),
        (f"token=\ufeff{TOKEN}\r\n", "token", TOKEN),
    ],
)
def test_text_is_read_as_the_fields_type(assignment, key, value):
    assert load(assignment).to_dict()[key] == value


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("max_size=many", "max_size.*Expected `int`, got `str`"),
        ("max_size=0", "max_size.*>= 1"),
        ("max_size=5000001", "max_size.*<= 5000000"),
        ("verbose=maybe", "verbose.*Expected `bool`"),
        ("mode=slow", "mode.*Invalid enum value 'slow'"),
        ("zones=a,a", "zones.*duplicates"),
        ("interval=soon", "interval.*duration"),
        ('mirrors=[{"host": "A"}]', r"mirrors.*regex.*\$\[0\].host"),
        ('mirrors=[{"host": "a", "weight": 0}]', "mirrors.*> 0"),
        ('mirrors=[{"host": "a", "wieght": 2}]', "mirrors.*unknown field `wieght`"),
        ("mirrors=[{}]", "mirrors.*required field `host`"),
        ("max_sise=1", "no setting max_sise; it has greeting, max_size"),
        ("max_size", "NAME=VALUE"),
    ],
)
def test_a_bad_value_is_refused_by_name(assignment, message):
    with pytest.raises(kw.Error, match=message):
        load(assignment)


def test_a_flag_wins_over_a_variable_and_a_services_variables_are_not_settings():
    variables = {"CONFIGURED_SETTING_MAX_SIZE": "2", "CONFIGURED_WEBHOOK_PORT": "tcp://a:443"}
    assert load(**variables).max_size == 2
    assert load("max_size=3", **variables).max_size == 3
    with pytest.raises(kw.Error, match="no setting CONFIGURED_SETTING_MAXSIZE"):
        load(CONFIGURED_SETTING_MAXSIZE="2")


@pytest.mark.parametrize(
    "given", [["token=s3cret"], [f"token={TOKEN}", "mode=fast", "verbose=true"]]
)
def test_a_refusal_does_not_quote_a_secret(given):
    with pytest.raises(kw.Error, match="setting token|cannot be verbose") as caught:
        load(*given)
    assert "s3cret" not in str(caught.value)


def test_a_model_with_a_secret_inside_is_a_secret_setting():
    class Login(kw.Model):
        password: str = kw.field(secret=True)

    class Nested(kw.Model):
        logins: dict[str, Login | None]

    assert kw.Operator("op", settings=Nested).settings_loader.find("logins").is_secret


@pytest.mark.parametrize(
    "constraint", [kw.Rule("self != ''"), kw.Schema(format="cidr"), kw.Schema(pattern=r"\pL")]
)
def test_a_constraint_that_cannot_be_checked_is_refused(constraint):
    class Unchecked(kw.Model):
        network: Annotated[str, constraint]

    with pytest.raises(kw.DefinitionError, match="Unchecked.network"):
        kw.Operator("op", settings=Unchecked).settings_loader.load([], {})


def test_a_tests_settings_are_checked_and_none_exist_outside_a_run():
    with pytest.raises(kw.Error, match="max_size.*>= 1"):
        LOADER.checked(Settings(greeting="hi", max_size=0))
    with pytest.raises(kw.Error, match="takes an instance of Settings, but got a Small"):
        LOADER.checked(Small())
    with pytest.raises(kw.Error, match="only while the operator runs"):
        _ = configured.operator.settings


async def test_two_runs_in_one_process_each_give_their_own_to_all_code(world):
    operator = kw.Operator("op", settings=Small)
    seen = set()

    @kw.provider
    async def client():
        yield operator.settings.word

    @operator.reconciler(Widget, when=lambda widget: bool(operator.settings.word))
    def reconcile(widget, ctx):
        seen.add((widget.metadata.name, operator.settings.word, ctx.use(client)))

    @operator.background
    async def task():
        seen.add(("task", operator.settings.word))

    other = await world.another_namespace()
    options = {"install_crds": False, "stand_ins": [], "settings": Small(word="two")}
    second = running(operator, world.cluster, other, **options)
    async with world.run(operator), second:
        await world.reaches(await world.widget("a"))
        await world.reaches(await world.widget("b", namespace=other))
    reconciles = {("a", "default", "default"), ("b", "two", "two")}
    assert seen == {*reconciles, ("task", "default"), ("task", "two")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "the setting greeting has no value"),
        (["--greeting", "hi", "--max-size=0"], "setting max_size, from the command line"),
        (["--greeting=hi", "--max-sise=1"], "unrecognized arguments: --max-sise=1"),
        (["--greeting=hi", f"--token={TOKEN}"], "is secret; use $CONFIGURED_SETTING_TOKEN"),
        (["--greeting=hi", "--verbose", "--mode=fast"], "fast cannot be verbose"),
    ],
)
def test_run_does_not_start_with_a_bad_setting(arguments, message):
    error = refusal(cli("run", *arguments, configured.__file__))
    assert message in error
    assert TOKEN not in error


def test_the_help_of_run_lists_the_settings():
    text = " ".join(cli("run", configured.__file__, "--help").stdout.split())
    assert "--greeting STRING What is said, 100% of the time. It is required." in text
    assert "The default is 10. Its variable is CONFIGURED_SETTING_MAX_SIZE." in text
    assert "CONFIGURED_SETTING_NAMESPACE" in text
    assert "CONFIGURED_SETTING_TOKEN" in text
    assert "no token" not in text
    assert "--leader-elect" in cli("run", "--help", cwd="/").stdout


async def test_run_and_plan_use_the_settings_and_never_show_a_secret(world, workspace):
    async with world.run(configured.operator, install_crds=True, settings=Settings(greeting="a")):
        leaky = await world.client.create(Greeter(metadata=meta("leaky")))
        assert leaky.metadata.labels == {"greeting": "a"}  # A webhook reads them too.
    leaky = await world.client.patch(leaky, {"metadata": {"labels": {"greeting": "b"}}})
    kubeconfig = world.cluster.kubeconfig
    flags = "-n", world.namespace, "--greeting", "hello", "--set=max_size=3"
    copy = Copy(workspace, configured.__file__, kubeconfig, *flags, CONFIGURED_SETTING_TOKEN=TOKEN)
    await copy.says("the task has ***")
    await copy.says("the reconcile has ***")

    async def is_refused_by_the_copy():  # The first operator may have left the same reason.
        assert (await world.reaches(leaky, "Refused"))["message"] == "*** was refused"
        return True

    await eventually(is_refused_by_the_copy)
    data = (await world.client.get(ConfigMap, "leaky")).data
    assert (data["greeting"], data["size"]) == ("hello", "3")
    assert TOKEN not in copy.log
    arguments = "plan", configured.__file__, f"--kubeconfig={kubeconfig}", "-n", world.namespace
    plan = await asyncio.to_thread(
        cli, *arguments, "--set=greeting=planned", CONFIGURED_SETTING_TOKEN=TOKEN
    )
    assert "planned" in plan.stdout
    assert TOKEN not in plan.stdout + plan.stderr


@pytest.mark.slow
def test_verify_gives_the_settings_to_its_workers_and_webhooks(tmp_path):
    sample = Greeter(metadata=meta("a"))
    with pytest.raises(kw.Error, match="the setting greeting has no value"):
        verify(configured.operator, sample)
    (tmp_path / "a.yaml").write_bytes(kw.model.codec.encode(sample.to_dict()))
    flags = "-f", tmp_path / "a.yaml", "--only=clean", "--set=greeting=hi"
    result = cli("verify", configured.__file__, *flags)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
async def test_dev_passes_the_settings_on_and_lets_a_webhook_read(workspace, tmp_path):
    (tmp_path / "a.yaml").write_bytes(kw.model.codec.encode(Greeter(metadata=meta("a")).to_dict()))
    dev = Dev(workspace, configured.__file__, "-f", tmp_path / "a.yaml", "--set=greeting=hi")
    await dev.shows(r"Greeter +default +a +True +Reconciled")
    async with kw.Client((await dev.shows(r"export KUBECONFIG=(\S+)"))[1]) as client:
        assert (await client.get(ConfigMap, "a")).data["greeting"] == "hi"
        await client.create(ConfigMap(metadata=meta("b", namespace="banned-names")))
        with pytest.raises(kw.Forbidden, match="hi, admin; that is banned"):
            await client.create(Greeter(metadata=meta("b")))
    assert await dev.ends_clean(signal.SIGINT) == 0


@pytest.mark.slow
def test_mypy_knows_the_settings_and_the_webhooks_signatures(tmp_path):
    source = """\
import kubewright as kw
from kubewright.k8s.core.v1 import Pod
class Settings(kw.Model):
    size: int = 1
operator = kw.Operator("a", settings=Settings)
plain: kw.Operator = operator
size: int = operator.settings.size
wrong: str = operator.settings.size  # type: ignore[assignment]
kw.Operator("b").settings.size  # type: ignore[attr-defined]
@operator.validator(Pod)
def short(pod: Pod, old: Pod | None) -> None: ...
short(Pod(), None)
@operator.defaulter(Pod)
def blocking(pod: Pod, old: Pod | None, request: kw.SyncAdmissionRequest) -> None: ...
@operator.validator(Pod)  # type: ignore[arg-type]
def mixed(pod: Pod, old: Pod | None, request: kw.AdmissionRequest) -> None: ...
"""
    (tmp_path / "typed.py").write_text(source)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert result.returncode == 0, result.stdout
