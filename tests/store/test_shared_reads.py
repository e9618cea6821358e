import asyncio
from concurrent.futures import ThreadPoolExecutor

from portvakt.store.database import StatementError
from portvakt.store.shared_reads import SharedReads


async def test_reads_share_a_view_but_not_a_fault_or_a_cancellation(url, connect):
    def divide(number):
        return lambda tx: (tx.row("SELECT 100 / ?", (number,))[0], tx.now)

    with ThreadPoolExecutor(2) as threads:
        reads = SharedReads(connect(), threads)
        asked = [reads.read(divide(number)) for number in (1, 2, 3, 0, 4, *[5] * 40)]
        asked.pop(2).cancel()
        first, second, refused, *rest = await asyncio.gather(*asked, return_exceptions=True)
        later = await reads.read(divide(1))
    assert (first[0], second[0], [it[0] for it in rest]) == (100, 50, [25, *[20] * 40])
    assert first[1] == second[1] < later[1]
    assert isinstance(refused, StatementError)
