"""A real IMAP server on loopback, with a certificate from a throw-away authority."""

import getpass
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import trustme
from imapclient import IMAPClient

from tests.support.needs import free_port, program

PASSWORD = 'blåbær "og" fløte'
PLAIN_PASSWORD = "plain-password"

_CONFIGURATION = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
ssl = yes
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
disable_plaintext_auth = no
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/mail
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {root}/passwords
}}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/homes/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Any user name logs in with PLAIN_PASSWORD and has its own mail; `nordic` has PASSWORD."""

    def __init__(self):
        executable = program("dovecot")
        import grp
        import pwd

        # Dovecot refuses to handle mail as root.
        account = pwd.getpwnam("nobody" if os.getuid() == 0 else getpass.getuser())
        self.root = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.root.chmod(0o755)
        (self.root / "homes").mkdir()
        os.chown(self.root / "homes", account.pw_uid, account.pw_gid)
        self.port, self.tls_port = free_port(), free_port()
        self.ca_file = str(self.root / "ca.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.root / "server.pem")
        (self.root / "passwords").write_text(f"nordic:{{PLAIN}}{PASSWORD}\n", encoding="utf-8")
        configuration = _CONFIGURATION.format(
            root=self.root,
            user=account.pw_name,
            group=grp.getgrgid(account.pw_gid).gr_name,
            password=PLAIN_PASSWORD,
            port=self.port,
            tls_port=self.tls_port,
        )
        (self.root / "dovecot.conf").write_text(configuration, encoding="utf-8")
        self._process = subprocess.Popen([executable, "-F", "-c", self.root / "dovecot.conf"])
        self._wait()

    def _wait(self):
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection(("127.0.0.1", self.port), 1).close()
                return
            except OSError:
                time.sleep(0.05)
        self.stop()
        raise RuntimeError("Dovecot did not start; its reason is on stderr")

    def client(self, user):
        trust = ssl.create_default_context(cafile=self.ca_file)
        client = IMAPClient("127.0.0.1", self.tls_port, ssl_context=trust, timeout=30)
        client.login(user, PLAIN_PASSWORD)
        return client

    def settings(self, user):
        """An `[inbox]` table. The password goes in PORTVAKT_IMAP_PASSWORD."""
        return {"host": "127.0.0.1", "port": self.tls_port, "user": user, "ca_file": self.ca_file}

    def stop(self):
        self._process.terminate()
        self._process.wait(30)
        shutil.rmtree(self.root, ignore_errors=True)
