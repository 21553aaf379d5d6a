"""Runs Azurite, Microsoft's emulator of Blob Storage, with accounts that can change meanwhile."""

import fcntl
import subprocess

from kubewright.testing.programs import cache_dir
from kubewright.testing.workspace import free_ports
from support.systems.servers import listening

VERSION = "3.35.0"

# Azurite takes its accounts from a variable. This has it reload them from a file for each request.
LAUNCHER = """
const home = process.env.AZURITE + "/node_modules/azurite/dist/src/";
const store = require(home + "common/AccountDataStore").default.prototype;
const getAccount = store.getAccount;
store.getAccount = function (name) {
  process.env.AZURITE_ACCOUNTS = require("fs").readFileSync("accounts", "utf8");
  this.refresh();
  return getAccount.call(this, name);
};
require(home + "blob/main");
"""


def installed():
    """Install Azurite in kubewright's cache unless it is there, and return its folder."""
    home = cache_dir() / f"azurite-{VERSION}"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "done").exists():
            flags = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts", f"--prefix={home}"]
            subprocess.run(["npm", "install", *flags, f"azurite@{VERSION}"], check=True)
            (home / "done").touch()
    return home


class Azurite:
    """A running Azurite on loopback, which keeps its blobs in memory."""

    def __init__(self, workspace):
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self._folder = workspace.path / "azurite"
        self._folder.mkdir()
        self.set_accounts({})
        (self._folder / "main.js").write_text(LAUNCHER)
        flags = ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--silent"]
        command = ["env", f"AZURITE={installed()}", "node", "main.js", "--blobPort", port, *flags]
        process = workspace.start("azurite", command, cwd=self._folder)
        listening(workspace, "azurite", process, port)

    def set_accounts(self, keys_by_account):
        """Replace all accounts, by a rename so that Azurite never reads half a file."""
        entries = [":".join([name, *keys.values()]) for name, keys in keys_by_account.items()]
        draft = self._folder / "accounts.draft"
        draft.write_text(";".join(entries))
        draft.replace(self._folder / "accounts")
