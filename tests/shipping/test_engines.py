"""Docker and kind cannot run here, so stand-ins record what they are asked.

Real builds, with Podman, buildah and crane, are in the end-to-end tests.
"""

import pytest

import kubewright as kw
from kubewright.shipping.builders import full_name, run_tool
from support.processes import cli, refusal

STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >>"${0%/*}/calls"
for word; do
  case $word in --digestfile=*) echo sha256:aa >"${word#*=}" ;; *.tar) : >>"$word" ;; esac
done
[ "$1" = push ] && [ "$FAIL" != digest ] && echo "1: digest: sha256:aa size: 1"
[ "$1" = info ] && [ -e "${0%/*}/podman" ] && echo "  buildahVersion: 1.28.2"
[ "$1" != "$FAIL" ] || { echo "denied: requested access is denied" >&2; exit 1; }
"""


@pytest.fixture
def build(tmp_path):
    def build(programs, *flags, fail=""):
        for program in programs.split():
            (tmp_path / program).write_text(STAND_IN)
            (tmp_path / program).chmod(0o755)
        return cli("build", "hello", *flags, PATH=str(tmp_path), FAIL=fail)

    return build


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_engine_builds_pushes_saves_and_loads(build, tmp_path, engine):
    result = build(
        f"{engine} kind", "--image=r.test/a:1", "--push", "--kind=dev", "-o", tmp_path / "a.tar"
    )
    assert result.stdout == "r.test/a:1@sha256:aa\n"
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    steps = [[engine, step] for step in ("build", "push", "save")]
    assert [call[:2] for call in calls if call[1] != "info"] == [*steps, ["kind", "load"]]
    assert (calls[-1][-1], (tmp_path / "a.tar").exists()) == ("--name=dev", True)


def test_docker_that_is_podman_is_asked_for_a_digest_file_and_the_full_name(build, tmp_path):
    result = build("docker podman kind", "--image=me/a:1", "--push", "--kind", fail="digest")
    assert result.stdout == "me/a:1@sha256:aa\n"
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    names = [call[-1] for call in calls if call[:2] in (["docker", "push"], ["docker", "save"])]
    assert names == ["docker.io/me/a:1"] * 2


def test_a_refused_push_is_quoted(build):
    result = build("docker", "--image=r.test/a:1", "--push", fail="push")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot push r.test/a:1: " in result.stderr
    assert result.stderr.endswith("requested access is denied\n")


@pytest.mark.parametrize(("flags", "is_hinted"), [([], True), (["--builder=docker"], False)])
def test_crane_is_suggested_if_an_engine_that_nobody_chose_fails(build, flags, is_hinted):
    message = build("docker", *flags, fail="build").stderr
    assert "cannot build the image" in message
    assert ("--builder crane" in message) == is_hinted


def test_a_long_error_keeps_its_end_in_whole_words():
    script = f"echo error: {'insufficient ' * 100} UIDs; exit 1"
    with pytest.raises(kw.Error, match=r"^cannot build: \.\.\. (insufficient )+UIDs$"):
        run_tool("build", "sh", "-c", script)


def test_a_push_that_prints_no_digest_is_an_error(build):
    result = build("docker", "--image=r.test/a:1", "--push", fail="digest")
    assert (result.returncode, result.stdout) == (1, "")
    assert "printed no digest" in result.stderr


@pytest.mark.parametrize(
    ("image", "prefix"),
    [
        ("hello:dev", "docker.io/library/"),
        ("my.op:1.0", "docker.io/library/"),
        ("me/hello:1", "docker.io/"),
        ("r.test/hello", ""),
        ("registry:5000/hello", ""),
        ("localhost/hello:1", ""),
    ],
)
def test_a_short_name_means_what_it_means_to_the_kubelet(image, prefix):
    assert full_name(image) == prefix + image


def test_mistakes_are_refused_before_anything_is_built(build):
    assert "nowhere to go" in refusal(build("docker", fail="info"))
    assert "names no registry" in refusal(build("", "--push"))
    assert "cannot name an image" in refusal(build("", "--image=Bad Name"))
    assert "needs the kind command" in refusal(build("", "--kind"))
