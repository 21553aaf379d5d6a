"""An operator with two versions of a kind, and every sort of webhook."""

import os

import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap

GROUP = os.environ.get("HOOKED_GROUP", "hooked.test")


class OldSpec(kw.Model):
    address: str


class SiteV1alpha1(kw.Resource, group=GROUP, version="v1alpha1", kind="Site"):
    spec: OldSpec


class SiteSpec(kw.Model):
    host: str
    port: int
    owner: str = ""


class SiteStatus(kw.Status):
    made: str | None = None


class Site(kw.Resource, group=GROUP, version="v1"):
    spec: SiteSpec
    status: SiteStatus = kw.field(default_factory=SiteStatus)


def up(old: SiteV1alpha1) -> Site:
    host, _, port = old.spec.address.partition(":")
    return Site(spec=SiteSpec(host=host, port=int(port or 80)))


def down(site: Site) -> SiteV1alpha1:
    return SiteV1alpha1(spec=OldSpec(address=f"{site.spec.host}:{site.spec.port}"))


operator = kw.Operator(GROUP.partition(".")[0])
operator.conversion(SiteV1alpha1, Site, up=up, down=down)


@operator.reconciler(Site)
async def reconcile(site: Site, ctx: kw.Context) -> None:
    site.status.made = site.status.made or os.urandom(4).hex()


@operator.defaulter(Site)
def default(site: Site) -> None:
    site.metadata.labels.setdefault("hooked.test/host", kw.label_value(site.spec.host))


@operator.validator(Site, on=["CREATE", "UPDATE", "DELETE"])
async def validate(site: Site, old: Site | None) -> list[str]:
    if site is old and site.spec.owner == "protected":
        raise kw.Denied("it is protected")
    if old and site.spec.port < old.spec.port:
        raise kw.Denied("the port can only go up")
    if site.spec.host == "crash":
        raise KeyError("a bug")
    return ["port 23 is unwise"] if site.spec.port == 23 else []


@operator.validator(ConfigMap, labels={GROUP: "checked"})
def check(config: ConfigMap, old: ConfigMap | None) -> None:
    if "forbidden" in config.data:
        raise kw.Denied("no such key")
