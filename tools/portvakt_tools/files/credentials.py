"""Private keys and credential stores, which are refused rather than masked."""

import os
import re

from portvakt_policies.errors import DeniedError

_NAMES = frozenset(
    (
        *(".netrc", "_netrc", ".git-credentials", ".pgpass", "pgpass.conf", ".mylogin.cnf"),
        *(".pypirc", ".vault-token", ".htpasswd", ".s3cfg", ".boto", ".dockercfg", ".authinfo"),
        *("credentials.tfrc.json", "application_default_credentials.json", "wallet.dat"),
        *("login data", "logins.json", "key3.db", "key4.db", "cookies.sqlite", "secring.gpg"),
        *(f"id_{kind}" for kind in ("rsa", "dsa", "ecdsa", "ed25519", "ecdsa_sk", "ed25519_sk")),
    )
)
_ENDINGS = (
    *(".p12", ".pfx", ".p8", ".ppk", ".jks", ".keystore", ".keytab", ".kdbx", ".kdb"),
    *(".keychain", ".keychain-db", "/.aws/credentials", "/.docker/config.json", "/.kube/config"),
    *("/.config/gh/hosts.yml", "/github cli/hosts.yml", "/.config/git/credentials"),
    *("/.cargo/credentials", "/.cargo/credentials.toml", "/.gem/credentials", "/rclone.conf"),
    *("/.claude/.credentials.json", "/.codex/auth.json", "/containers/auth.json"),
    *("/etc/shadow", "/etc/gshadow", "/default/cookies", "/network/cookies"),
)
_FOLDERS = re.compile(
    r"/(?:\.gnupg|\.password-store|\.aws/(?:sso|cli)/cache|\.config/gcloud|library/keychains"
    r"|\.local/share/(?:keyrings|kwalletd)|microsoft/(?:credentials|protect))/"
    r"|/\.azure/(?:msal_|accesstokens|service_principal)"
    r"|/\.ssh/(?!(?:config|known_hosts|authorized_keys2?|rc|[^/]*\.pub)/$)."
)
# A key that is quoted in the middle of a source file or a manual is masked instead.
_KEY_FILE = re.compile(
    r"\s*(?:#.*\n\s*)*+(?:PuTTY-User-Key-File-|AGE-SECRET-KEY-1"
    r"|(?=-----BEGIN |Bag Attributes)(?s:.*?)-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY)"
)
_KEY_FILE_CHARACTERS = 65536


def is_store(path: str) -> bool:
    path = path.casefold().replace(os.sep, "/")
    return (
        path.rpartition("/")[2] in _NAMES
        or path.endswith(_ENDINGS)
        or _FOLDERS.search(path + "/") is not None
    )


def is_private_key(text: str) -> bool:
    return _KEY_FILE.match(text, 0, _KEY_FILE_CHARACTERS) is not None


def refusal(name: str) -> DeniedError:
    return DeniedError(
        f"Access denied - {name} is a private key or a credential store, which the file tools "
        "never open. The user has to handle it themselves.",
        rule="credentials",
    )
