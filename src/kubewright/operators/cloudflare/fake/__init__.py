"""A strict fake of the parts of Cloudflare's API that are used, for `verify` and for tests.

It was written from Cloudflare's SDK, its docs and cloudflared's source, and has never been compared
with the real service.
"""

from kubewright.operators.cloudflare.fake.server import FakeCloudflare

__all__ = ["FakeCloudflare"]
