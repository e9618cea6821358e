"""Exact amounts."""

import re
from decimal import Decimal, InvalidOperation

from portvakt_policies.errors import FailedError

# ISO 4217's minor units, where they are not 2.
_PLACES = {
    code: places
    for places, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF",
        3: "BHD IQD JOD KWD LYD OMR TND",
    }.items()
    for code in codes.split()
}


def places(currency: str) -> int:
    return _PLACES.get(currency, 2)


def written(amount: Decimal, currency: str = "") -> str:
    """With the currency's decimals, or more if it has more: nothing is rounded."""
    short = f"{amount:.{places(currency)}f}"
    return short if Decimal(short) == amount else f"{amount.normalize():f}"


def stored_amount(value: object) -> Decimal:
    # A double holds 15 digits. What follows is noise, as in 49.620000000000005.
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    try:
        if (amount := Decimal(text)).is_finite():
            return amount
    except InvalidOperation:
        pass
    raise FailedError(
        "An amount in the customer database is not a number. The operator has to correct it.",
        quoted=text[:100],
    )


def requested_amount(value: object) -> str:
    """One spelling for 50, "50" and "50.00"."""
    text = str(value).strip() if type(value) in (str, int, float, Decimal) else ""
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,3}0{0,9})?", text) or not Decimal(text):
        raise ValueError("must be an amount above zero, like 12.50, with no currency or separators")
    return written(Decimal(text))
