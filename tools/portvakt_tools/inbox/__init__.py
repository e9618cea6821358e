"""Reading mail over IMAP."""

from portvakt_policies.errors import PortvaktError
from portvakt_tools.contract import AnyTool, Supplies


def build(supplies: Supplies) -> list[AnyTool]:
    settings = supplies.policy.inbox
    if settings.host is None or not supplies.environment.get(settings.password_env):
        return []
    from portvakt_tools.inbox.tools import ListMail, Reader, ReadMail

    reader = Reader(supplies)
    return [ListMail(reader), ReadMail(reader)]


def check(supplies: Supplies) -> list[str]:
    """Faults in the set-up, each with its fix. It logs in, so it blocks."""
    settings = supplies.policy.inbox
    if settings.host is None:
        return []
    password = supplies.environment.get(settings.password_env)
    if not password:
        return [
            f"The mail tools are off, since {settings.password_env} is not set. "
            "Set it to the IMAP password in the server's environment."
        ]
    from portvakt_tools.inbox.imap import open_folder

    faults = []
    for folder in settings.folders:
        try:
            with open_folder(settings, password, folder):
                pass
        except PortvaktError as error:
            faults.append(f"{error} ({error.quoted!a})" if error.quoted else str(error))
            if error.rule != "mail-folder":
                break  # Repeating a bad login can lock the account.
    return faults
