"""Each example policy and back end, behind a real server."""

from tests.customers.desk import EXAMPLES, NOTE, sql, write_policy
from tests.support.server import cli, eventually, settled, start, unfenced
from tests.support.smtp import MailServer
from tests.support.stripe import FakeStripe

WHY = {"reason": "The customer asked."}


def serve(policy, agent, customer, env=None):
    return start("--policy", policy, "--agent", agent, "--customer", customer, env=env)


def approve(server, held, env=None):
    assert held.outcome == "pending", held.text
    cli("approve", held.id, "--yes", env=env)
    return settled(server, held.id)


def test_chinook_is_read_and_changed_through_its_example_policy(chinook):
    url, policy = chinook
    env = {"PORTVAKT_CUSTOMERS_URL": url}
    with serve(policy, "admin", 4, env) as server:
        assert unfenced(server.call("get_customer_profile").data["name"]) == "Bjørn Hansen"
        orders = server.call("get_order_history", limit=500).data["orders"]
        assert (len(orders), orders[0]["id"], orders[0]["total"]) == (7, "392", "1.98")
        assert server.call("process_refund", order_id=392, amount=1, **WHY).outcome == "denied"
        update = server.call("update_customer_profile", postal_code="0150", **WHY)
        assert unfenced(server.call("get_customer_profile").data["postal_code"]) == "0150"
        cli("undo", update.id, "--yes")
        assert unfenced(server.call("get_customer_profile").data["postal_code"]) == "0171"


def test_the_postgres_shop_refunds_mails_and_deletes(postgres_urls, tmp_path):
    owner, role = postgres_urls
    with MailServer(tmp_path) as smtp:
        mail = {"sender": "help@example.com", "smtp": smtp.settings, "delay": "0.2s"}
        policy = write_policy(tmp_path, EXAMPLES / "shop-postgres.toml", mail=mail)
        env = {"PORTVAKT_CUSTOMERS_URL": role, **smtp.environment}
        with serve(policy, "admin", 1, env) as server:
            first = server.call("process_refund", order_id=1003, amount=60, **WHY)
            second = server.call("process_refund", order_id="1002", amount="50.00", **WHY)
            assert first.outcome == "staged"
            assert approve(server, second).outcome == "done"
            cli("undo", first.id, "--yes")
            assert sql(owner, "SELECT order_id, amount FROM refunds") == [(1002, 50)]

            assert server.call("send_notification", **NOTE, **WHY).outcome == "staged"
            assert eventually(lambda: smtp.recipients) == [["kari@example.com"]]

            deletion = server.call("delete_customer_record", **WHY)
            assert approve(server, deletion).outcome == "done"
            assert server.call("get_order_history").outcome == "failed"
            cli("undo", deletion.id, "--yes")
            assert server.call("get_order_history").outcome == "done"


def test_a_lost_reply_from_stripe_is_not_paid_twice(postgres_urls, tmp_path):
    with FakeStripe() as stripe:
        stripe.pay("pi_1003", 34900)
        settings = {"refund_hold": 0, "stripe": {"url": stripe.url}}
        policy = write_policy(tmp_path, EXAMPLES / "shop-stripe.toml", customers=settings)
        env = {"PORTVAKT_CUSTOMERS_URL": postgres_urls[1], **stripe.environment}
        with serve(policy, "billing", 1, env) as server:
            assert server.call("process_refund", order_id=1003, amount=5, **WHY).outcome == "done"
            stripe.mishap = "lose-reply"
            lost = server.call("process_refund", order_id=1003, amount=20, **WHY)
            assert lost.outcome == "failed"
            eventually(lambda: server.call("check_approval", id=lost.id).outcome == "done")
            server.call("process_refund", order_id="1003", amount="20.00", **WHY)
            assert [refund["amount"] for refund in stripe.refunds] == [500, 2000]
    assert sql(postgres_urls[0], "SELECT * FROM refunds") == []


def test_without_a_mail_server_the_reply_says_so_and_erasure_removes_the_file(tmp_path):
    env = {"PORTVAKT_HOME": str(tmp_path / "home")}
    with serve("support", "admin", 1, env) as server:
        staged = server.call("send_notification", **NOTE, **WHY)
        assert (staged.outcome, "not sent" in staged.text) == ("staged", True)
        bulk = approve(server, server.call("send_bulk_email", **NOTE, **WHY), env)
        assert "not sent" in bulk.text
    assert len(list(tmp_path.rglob("*.eml"))) == 4
    cli("audit", "erase", "--customer", 2, "--yes", env=env)
    kept = [file.read_bytes() for file in tmp_path.rglob("*.eml")]
    assert (len(kept), any(b"sven" in message for message in kept)) == (3, False)


def test_another_spelling_of_a_customer_gets_no_budget_of_its_own():
    with serve("support", "billing", "01") as server:
        assert server.call("process_refund", order_id=1003, amount=1, **WHY).outcome == "failed"
