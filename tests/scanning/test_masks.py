"""Secrets are put together at run time, so that no file here looks as if it held one."""

import base64
import hashlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from portvakt.scanning.masks import Masker, has_placeholder
from portvakt_policies.errors import DeniedError
from portvakt_policies.sections.masking import Masking


def noise(length, seed="a"):
    letters = base64.b64encode(hashlib.shake_128(seed.encode()).digest(length * 2)).decode()
    return "q7" + re.sub("[+/=]", "", letters)[: length - 2]


def masker(**table):
    return Masker(b"key", Masking.model_validate(table))


MASKS = masker()
VALUE = noise(24)
GITHUB = "gh" + "p_" + noise(36)
KEY_LINES = [noise(64, "1"), noise(64, "2"), noise(10, "3") + "=="]
MARK = "-----{} RSA PRIVATE" + " KEY-----"
KEY_BLOCK = "\n".join([MARK.format("BEGIN"), *KEY_LINES, MARK.format("END")])
ISSUED = [
    ("aws-key", "AK" + "IA" + noise(16).upper()),
    ("github-token", GITHUB),
    ("gitlab-token", "gl" + "pat-" + noise(20)),
    ("slack-token", "xo" + "xb-1234-" + noise(24)),
    ("stripe-key", "sk" + "_live_" + noise(24)),
    ("google-key", "AI" + "za" + noise(35)),
    ("api-key", "sk" + "-ant-api03-" + noise(80)),
    ("api-key", "np" + "m_" + noise(36)),
    ("portvakt-token", "pv" + "k_" + noise(43)),
    ("jwt", ".".join(["ey" + "J" + noise(20), "ey" + "J" + noise(30), noise(43)])),
]
SETTINGS = [
    "DB_PASSWORD=@",
    "export API_KEY=@ # live",
    "\ufeffTOKEN=@\r\nDEBUG=1\r\n",
    "STRIPE_KEY='@'",
    "AWS_SECRET_ACCESS_KEY=@",
    "aws_secret_access_key = @",
    "db:\n  password: @\n  port: 5432",
    "    - MYSQL_ROOT_PASSWORD=@",
    "password: |\n  @\n",
    "- name: DB_PASSWORD\n  value: @",
    '{"user": "kari", "clientSecret": "@"}',
    '"{\\"password\\": \\"@\\"}"',
    'connect(host, password="@")',
    'password: str = "@"',
    'os.environ["API_KEY"] = "@"',
    "define('DB_PASSWORD', '@');",
    "<password>@</password>",
    '<add key="ApiKey" value="@" />',
    "Server=db;Password=@;Timeout=3",
    "https://example.com/?access_token=@&page=2",
    "curl -H 'Authorization: Bearer @' example.com",
    "mysql --password @ shop",
    "machine example.com login kari password @",
    "//example.com/:_authToken=@",
    "Passord: @",
    "Lösenord: @",
    "The password is @ for now.",
]
UNTOUCHED = [
    "password = get_password()",
    "        self.password = password",
    "    password = entered",
    "password = args.password",
    'token = os.environ["TOKEN"]',
    "def login(user: str, password: str, token: Token | None = None):",
    "connect(user=user, password=password)",
    "  password: string;",
    "  password: hashedPassword,",
    "    password: The password to log in with.",
    'if password == "":',
    'input("Password: ")\nprint("done")',
    'query = "password=" + entered + "&x=1"',
    "PASSWORD=${DB_PASSWORD}",
    "password: {{ vault_password }}",
    "API_KEY=<your key>",
    "PASSWORD=\nUSER=kari",
    "PWD=/home/kari",
    "max_tokens = 40960000",
    '{"token": "keyword.operator"}',
    '{"password": "Enter your password"}',
    '"registry-auth-token": "^5.0.2"',
    f'"next_page_token": "{VALUE}"',
    f'"integrity": "sha512-{noise(86)}=="',
    f"commit {hashlib.sha1(b'').hexdigest()}",
    "id: 123e4567-e89b-12d3-a456-426614174000",
    'class="sk-fading-circle-container-large"',
    "https://example.com:8080/a@b",
    f'START = "{MARK.format("BEGIN")}"\nEND = "{MARK.format("END")}"',
    "kari@example.com, +47 912 34 567",
]


@pytest.mark.parametrize(("rule", "secret"), ISSUED)
def test_an_issued_key_is_masked_anywhere_and_its_rule_named(rule, secret):
    masked = MASKS.mask(f"Prøv {secret}, takk.")
    assert re.fullmatch(rf"Prøv MASKED_{rule}_[0-9a-f]{{16}}, takk\.", masked)
    assert has_placeholder(masked)


@pytest.mark.parametrize("template", SETTINGS)
def test_only_the_value_under_a_secret_name_is_masked(template):
    text = template.replace("@", VALUE)
    masked = MASKS.mask(text)
    assert re.sub(r"MASKED_[a-z-]+_[0-9a-f]{16}", "@", masked) == template
    assert MASKS.restore(masked, text) == text


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("PASSWORD={}", "correct horse"),
        ("PASSWORD={}", "a#b(c,d"),
        ("password: {}", "changeme"),
        ("password: {}", "correct horse battery staple"),
        ("password: {}", "Summer.Rain24"),
        ("password: {}", "Tr0ub(4dor&3"),
        ("password: {}", "Sommerfugl"),
        ("password = {}", "hunter2"),
        ("  password = {}", "blåbær!23"),
        ('password = "{}"', 'a \\" b'),
        ('password = "{}"', "x7" * 400),
        ("postgresql://shop:{}@db/shop", "p@ss:w0rd"),
    ],
)
def test_a_password_that_a_person_chose_is_masked_whole(template, value):
    masked = MASKS.mask(template.format(value))
    assert re.sub(r"MASKED_password_[0-9a-f]{16}", "{}", masked) == template


@pytest.mark.parametrize("text", UNTOUCHED)
def test_code_hashes_and_ids_stay_untouched(text):
    assert MASKS.mask(text) is text


@pytest.mark.parametrize(
    "text",
    [
        f"Here it is:\n{KEY_BLOCK}\nBye",
        KEY_BLOCK.replace("\n", "\r\n> "),
        KEY_BLOCK.replace("\n", " "),
        KEY_BLOCK.replace("\n", '\\n" +\n  "'),
        json.dumps({"private_key": KEY_BLOCK}),
        "\n".join(f"{number}\t{line}" for number, line in enumerate(KEY_BLOCK.split("\n"), 1000)),
        KEY_BLOCK[:120],
    ],
)
def test_a_private_key_is_masked_and_its_lines_kept(text):
    masked = MASKS.mask(text)
    assert not any(line[2:10] in masked for line in KEY_LINES)
    assert re.findall("\r?\n", masked) == re.findall("\r?\n", text)
    assert MASKS.restore(masked, text) == text


def test_a_placeholder_is_stable_and_depends_on_key_and_value():
    assert MASKS.mask(GITHUB) == masker().mask(GITHUB)
    assert MASKS.mask(GITHUB) != Masker(b"other", Masking()).mask(GITHUB)
    assert MASKS.mask(GITHUB) != MASKS.mask(GITHUB + "x")


def test_a_secret_is_masked_where_the_text_repeats_it():
    assert VALUE not in MASKS.mask(f"# was {VALUE}\nPASSWORD={VALUE}")


@pytest.mark.parametrize("padding", range(8))
def test_repeats_are_masked_however_many_secrets_there_are(padding):
    values = [noise(10 + number % 30, str(number)) for number in range(300)]
    text = " " * padding + "\n".join(f'password = "{value}"' for value in values)
    text += "\nIn use: " + " and ".join(values)
    masked = MASKS.mask(text)
    assert not any(value in masked for value in values)
    assert masked.count(" and ") == 299 and MASKS.restore(masked, text) == text


@pytest.mark.parametrize(
    "template",
    [
        'SIGNING_KEY="{}\n{}"\nDEBUG=1\n',
        "export DB_PASSWORD='{}\r\n{}'\r\nDEBUG=1",
        'secret = """\n{}\n{}\n"""\nDEBUG=1',
    ],
)
def test_a_quoted_value_is_masked_on_all_its_lines(template):
    text = template.format(*KEY_LINES)
    masked = MASKS.mask(text)
    assert not any(line in masked for line in KEY_LINES) and "DEBUG=1" in masked
    assert MASKS.restore(masked, text) == text


def test_an_edit_around_a_secret_keeps_it():
    present = f"DEBUG=0\r\nPASSWORD={VALUE}\r\n"
    edited = "NEW=1\r\n" + MASKS.mask(present).replace("DEBUG=0", "DEBUG=1")
    assert MASKS.restore(edited, present) == f"NEW=1\r\nDEBUG=1\r\nPASSWORD={VALUE}\r\n"


def test_a_secret_may_be_removed_or_replaced():
    assert MASKS.restore("PASSWORD=new", f"PASSWORD={VALUE}") == "PASSWORD=new"


@pytest.mark.parametrize(
    "template",
    [
        "COLOUR=@",
        "PASSWORD=@x",
        "PASSWORD=x@",
        "PASSWORD=@@",
        "PASSWORD=x # @",
        "PASSWORD=\n@",
        'PASSWORD=""@',
        "PASSWORD=${@}",
        "PASSWORD=@\nCOPY=@",
        "PASSWORD=@\n# @",
    ],
)
def test_a_write_that_would_expose_or_alter_a_secret_is_refused(template):
    present = f"PASSWORD={VALUE}"
    placeholder = MASKS.mask(present).removeprefix("PASSWORD=")
    with pytest.raises(DeniedError, match="readable") as refusal:
        MASKS.restore(template.replace("@", placeholder), present)
    assert VALUE not in str(refusal.value)


def test_a_write_that_would_expose_part_of_a_secret_is_refused():
    present = 'password: "first1 # second2"'
    with pytest.raises(DeniedError):
        MASKS.restore(MASKS.mask(present).replace('"', ""), present)


def test_a_key_cannot_lose_its_header():
    with pytest.raises(DeniedError):
        MASKS.restore(MASKS.mask(KEY_BLOCK).replace("BEGIN", "START"), KEY_BLOCK)


def test_a_placeholder_from_another_file_is_refused():
    with pytest.raises(DeniedError, match="no value in this file"):
        MASKS.restore(MASKS.mask(GITHUB), f"PASSWORD={VALUE}")


def test_a_file_may_quote_its_own_secrets_placeholder():
    present = f"{GITHUB} is shown as {MASKS.mask(GITHUB)}"
    assert MASKS.restore(MASKS.mask(present), present) == present


def test_values_under_json_keys():
    assert has_placeholder(MASKS.mask_value("Password", "open sesame"))
    assert has_placeholder(MASKS.mask_value("accessToken", VALUE))
    assert MASKS.mask_value("note", f"use {GITHUB}") == f"use {MASKS.mask(GITHUB)}"
    assert MASKS.mask_value("id", VALUE) is VALUE
    once = MASKS.mask_value("password", VALUE)
    assert MASKS.mask_value("password", once) is once
    assert MASKS.mask(f"PASSWORD={VALUE}") == f"PASSWORD={once}"


def test_a_policy_adds_patterns_and_customer_fields():
    masks = masker(patterns={"staff_id": r"staff (\d{6})"}, customer_fields=["Phone"])
    assert re.fullmatch(r"staff MASKED_staff-id_\w{16}\.", masks.mask("staff 123456."))
    assert masks.field("phone", "555").startswith("MASKED_phone_")
    assert masks.mask_value("phone", "555") == masks.field("phone", "555")
    assert masks.field("city", "Oslo") == "Oslo"


@pytest.mark.parametrize(
    ("kind", "value", "other"),
    [
        ("email", "bjørn.ås@example.no", "@decorator"),
        ("phone", "+47 912 34 567", "2024-05-17"),
        ("card", "4242 " * 3 + "4242", "4242 " * 3 + "4243"),
        ("iban", "NO93 8601 1117 947", "NO94 8601 1117 947"),
        ("iban", "GB82WEST12345698765432", "GB83WEST12345698765432"),
        ("national-id", "811218-9876", "811218-9877"),
        ("national-id", "010190 12480", "010190 12481"),
    ],
)
def test_a_policy_adds_personal_data(kind, value, other):
    masked = masker(personal_data=[kind]).mask(f"({value}) and {other}")
    assert re.fullmatch(rf"\(MASKED_{kind}_\w{{16}}\) and {re.escape(other)}", masked)


def test_an_exception_frees_only_what_it_names():
    masks = masker(
        exceptions=[{"rule": "password", "value": "postgres"}, {"rule": "token", "name": "MAP_.*"}]
    )
    free = f"DB_PASSWORD=postgres\nMAP_TOKEN={VALUE}"
    assert masks.mask(free) is free
    assert masks.mask_value("MAP_TOKEN", VALUE) is VALUE
    assert has_placeholder(masks.mask("DB_PASSWORD=postgres2"))
    present = f"CI_TOKEN={VALUE}"
    with pytest.raises(DeniedError):
        masks.restore(masks.mask(present).replace("CI_", "MAP_"), present)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"patterns": {"x": "("}}, "not an RE2"),
        ({"patterns": {"x": "a*"}}, "empty text"),
        ({"exceptions": [{"rule": "password"}]}, "narrow"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, cause):
    with pytest.raises(ValidationError, match=cause):
        Masking.model_validate(table)


PIECES = [
    *(template.replace("@", VALUE) for template in SETTINGS),
    *(GITHUB, VALUE, KEY_BLOCK, MASKS.mask(GITHUB), MASKS.mask(f"PASSWORD={VALUE}")),
    *("MASKED_", "MASKED_x_" + "0" * 15, "password", "TOKEN=", "://a:", "@b", "123456", "a@b.no"),
    *"\n\n\r \"'\\=:#å\ud800",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=10).map("".join)
WIDE = masker(patterns={"six": r"\d{6}"}, personal_data=["email", "phone"])


@settings(derandomize=True, max_examples=600, deadline=None)
@given(TEXTS, st.sampled_from([MASKS, WIDE]))
def test_any_text_survives_masking_and_writing_back(text, masks):
    masked = masks.mask(text)
    assert masks.restore(masked, text) == text
    assert masks.mask(masked) is masked
    assert re.findall("[\r\n]", masked) == re.findall("[\r\n]", text)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(TEXTS, TEXTS, st.integers(0, 12))
def test_no_accepted_write_makes_a_secret_readable(before, after, cut):
    secret = noise(20, "other")
    present = f'password = "{secret}"'
    try:
        written = MASKS.restore(before + MASKS.mask(present)[cut:] + after, present)
    except DeniedError:
        return
    assert secret in written
    assert not any(secret[at : at + 6] in MASKS.mask(written) for at in range(15))
