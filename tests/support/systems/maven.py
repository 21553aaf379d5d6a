"""Servers that their makers publish through Maven."""

import subprocess


def download(artifact, folder):
    command = "mvn", "-q", "-B", "dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=."
    subprocess.run(command, cwd=folder, check=True)


def resolve(artifacts, folder):
    """Their jars, with all that they need to run."""
    tags = "groupId", "artifactId", "version"

    def named(artifact):
        return "".join(f"<{t}>{v}</{t}>" for t, v in zip(tags, artifact.split(":"), strict=True))

    needs = "".join(f"<dependency>{named(artifact)}</dependency>" for artifact in artifacts)
    project = f"<modelVersion>4.0.0</modelVersion>{named('tests:jars:1')}"
    (folder / "pom.xml").write_text(
        f"<project>{project}<dependencies>{needs}</dependencies></project>"
    )
    command = "mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=."
    subprocess.run(command, cwd=folder, check=True)
