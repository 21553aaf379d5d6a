"""Microsoft's emulator of Blob Storage's data plane. Its accounts can change while it runs."""

import fcntl
import subprocess

from kubewright.testing.programs import cache_dir
from kubewright.testing.workspace import free_ports
from support.servers import listening

VERSION = "3.35.0"
LAUNCHER = """
const home = process.env.AZURITE + "/node_modules/azurite/dist/src/";
const store = require(home + "common/AccountDataStore").default.prototype, get = store.getAccount;
store.getAccount = function (name) {
  process.env.AZURITE_ACCOUNTS = require("fs").readFileSync("accounts", "utf8");
  this.refresh();
  return get.call(this, name);
};
require(home + "blob/main");
"""


def installed():
    (home := cache_dir() / f"azurite-{VERSION}").mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "done").exists():
            flags = "--silent", "--no-audit", "--no-fund", "--ignore-scripts", f"--prefix={home}"
            subprocess.run(["npm", "install", *flags, f"azurite@{VERSION}"], check=True)
            (home / "done").touch()
    return home


class Azurite:
    def __init__(self, workspace):
        [port], self.folder = free_ports(1), workspace.path / "azurite"
        self.folder.mkdir()
        self.set_accounts({})
        (self.folder / "main.js").write_text(LAUNCHER)
        flags = "--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent"
        command = ["env", f"AZURITE={installed()}", "node", "main.js", "--blobPort", port, *flags]
        listening(workspace, "azurite", workspace.start("azurite", command, cwd=self.folder), port)
        self.url = f"http://127.0.0.1:{port}"

    def set_accounts(self, accounts):
        text = ";".join(":".join([name, *keys.values()]) for name, keys in accounts.items())
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / "accounts")
