import dataclasses

import pytest

from portvakt_policies.errors import DeniedError, FailedError, InvalidError
from tests.customers.desk import NOTE

UPDATE = "update_customer_profile"


async def test_an_update_is_undone_exactly_and_touches_nobody_else(desk):
    before = desk.sql("SELECT * FROM customers ORDER BY id")
    text = "Robert'); DROP TABLE customers; --"
    call = await desk.plan(UPDATE, address=text, phone="0171")
    assert (call.plan.facts.concerns, call.plan.undoable) == ((), True)
    assert f"+ address: {text}" in await call.tool.preview(call.plan)
    assert await call.reconcile() is False
    await call.apply()
    assert await call.reconcile() is True
    assert desk.sql("SELECT id, address FROM customers WHERE phone = '0171'") == [(1, text)]
    await call.undo()
    await call.undo()
    assert desk.sql("SELECT * FROM customers ORDER BY id") == before


async def test_someone_elses_change_is_never_overwritten(desk):
    done = await desk.do(UPDATE, phone="1")
    planned = await desk.plan(UPDATE, phone="2")
    desk.sql("UPDATE customers SET phone = 'theirs'")
    with pytest.raises(FailedError, match="just changed"):
        await planned.apply()
    with pytest.raises(FailedError, match="phone was changed again"):
        await done.undo()
    assert await planned.reconcile() is None
    assert (await desk.data("get_customer_profile"))["phone"] == "theirs"


async def test_only_a_new_address_asks(open_desk):
    desk = open_desk()
    assert (await desk.plan(UPDATE, email="kari@example.com")).plan.facts.concerns == ()
    [question] = (await desk.plan(UPDATE, email="other@example.com")).plan.facts.concerns
    assert (question.rule, question.subjects) == ("new-email-address", ())


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"id": "2"},
        {"deleted_at": ""},
        {"email": "a@b.no, c@d.no"},
        {"name": ""},
        {"phone": "\0"},
    ],
)
async def test_an_update_takes_only_allowed_fields_and_sound_values(open_desk, values):
    with pytest.raises(InvalidError):
        await open_desk().plan(UPDATE, **values)


async def test_a_broken_constraint_changes_nothing_and_shows_no_row(postgres_desk):
    with pytest.raises(FailedError, match="Nothing changed") as caught:
        await postgres_desk.do(UPDATE, email="sven@example.com", phone="1")
    assert "sven" not in caught.value.quoted
    assert (await postgres_desk.data("get_customer_profile"))["phone"] is None


async def test_a_reader_has_a_connection_that_cannot_write(desk):
    shop = desk.tools["get_customer_profile"].shop
    with pytest.raises(FailedError) as caught:
        await shop.read(lambda records: records.update(records.customer("1"), {"phone": "1"}))
    assert "readonly" in caught.value.quoted.replace("-", "")
    call = await desk.plan(UPDATE, phone="1")
    call.context = dataclasses.replace(call.context, permissions=frozenset({"customers.read"}))
    with pytest.raises(DeniedError, match="read-only"):
        await call.apply()


async def test_a_tombstone_hides_the_customer_from_every_tool_until_it_is_undone(desk):
    refund = await desk.plan("process_refund", order_id=1003, amount=1)
    deletion = await desk.do("delete_customer_record")
    assert await deletion.reconcile() is True
    arguments = {
        UPDATE: {"phone": "1"},
        "send_notification": NOTE,
        "send_email": NOTE | {"to": "kari@example.com"},
        "process_refund": {"order_id": 1003, "amount": 1},
    }
    for name in desk.tools.keys() - {"find_customers", "send_bulk_email"}:
        with pytest.raises(FailedError, match="no customer"):
            await desk.do(name, **arguments.get(name, {}))
    with pytest.raises(FailedError, match="no customer"):
        await refund.apply()
    for query in ("Kari", "1"):
        assert (await desk.data("find_customers", query=query))["customers"] == []
    bulk = await desk.plan("send_bulk_email", **NOTE)
    assert "kari@example.com" not in bulk.plan.facts.recipients
    await deletion.undo()
    await deletion.undo()
    assert await deletion.reconcile() is False
    assert await desk.refunded(1003) == "0.00"


async def test_undoing_an_old_deletion_leaves_a_newer_one(desk):
    first = await desk.do("delete_customer_record")
    await first.undo()
    await desk.do("delete_customer_record")
    with pytest.raises(FailedError, match="marked again"):
        await first.undo()


async def test_access_is_revoked_once_and_restored(desk):
    async def revoked():
        return [(await desk.data("get_customer_profile", one))["access_revoked"] for one in "12"]

    call = await desk.do("revoke_user_access")
    assert await revoked() == [True, False]
    with pytest.raises(FailedError, match="already"):
        await desk.plan("revoke_user_access")
    await call.undo()
    assert await revoked() == [False, False]


@pytest.mark.parametrize(
    "tool", ["delete_customer_record", "revoke_user_access", "send_bulk_email"]
)
async def test_no_rule_or_grant_can_answer_for_a_high_risk_action(open_desk, tool):
    call = await open_desk().plan(tool, **(NOTE if "bulk" in tool else {}))
    [question] = call.plan.facts.concerns
    assert (question.rule, question.waivable, question.subjects) == ("high-risk", False, ())
