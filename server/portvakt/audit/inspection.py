"""Verifying the whole of this installation's log."""

from concurrent.futures import ThreadPoolExecutor

from portvakt.audit import tree
from portvakt.audit.errors import UnknownKeyError, VerificationError
from portvakt.audit.log import VANISHED, AuditLog
from portvakt.audit.verifying import Anchors, Progress, Verified, verify_stored
from portvakt.store.database import Database, Transaction


def verify_log(log: AuditLog, anchors: Anchors, progress: Progress | None = None) -> Verified:
    """Without a pinned key, trusts the signing key that this installation holds."""
    if (kept := log.read_kept()) is not None:
        anchors = Anchors(anchors.key, [*anchors.checkpoints, kept])

    def verify(transaction: Transaction) -> Verified:
        signed = tree.signed_head(transaction)
        if signed is None:
            if anchors.key or anchors.checkpoints:
                raise VerificationError(VANISHED)
            return Verified()
        if anchors.key is None:
            try:
                log.keys.find(signed.chain.current)
            except UnknownKeyError as error:
                raise UnknownKeyError(f"{error} To use a public key, add --key.") from None
        return verify_stored(transaction, signed, anchors, progress)

    with ThreadPoolExecutor(1) as pool:
        sound = pool.submit(is_sound, log.database)
        verified = log.database.read(verify)
        if not sound.result():
            raise VerificationError("The records verify, but the database file is damaged.")
    return verified


def is_sound(database: Database) -> bool:
    """Whether SQLite's indexes agree with its tables. One that does not could hide a record."""
    if not database.local:
        return True
    answer = database.read(lambda transaction: transaction.rows("PRAGMA integrity_check(1)"))
    return answer == [("ok",)]
