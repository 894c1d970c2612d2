"""`access.origins`: what an entry may be, and which sites it allows."""

import pytest

from vaiven import SettingsError
from vaiven.settings_file import validate_settings


def validate_origins(*origins, server=None):
    agent = {"function": "bot.py:answer", "access": {"origins": origins}}
    settings = validate_settings({"agents": {"support": agent}, "server": server or {}})
    return settings.agents["support"].access.origins


@pytest.mark.parametrize(
    "entry",
    [
        *(f"https://a.example{s}https://b.example" for s in (" ", ",", ", ", ";", "\n", "/", "")),
        *("https://a.example *", "https://a.example/ https:", "https://a.example;script-src"),
        *("https://a.example\u00a0b.example", "https://a.example'", "https://ana@a.example"),
        *("https://*", "https://*.com", "https://*shop.example", "https://a.*.example"),
        *("https://a.example:*", "https://a.example:0", "*", "null", "", "shop.example"),
        *("localhost:3000", "ftp://a.example"),
    ],
)
def test_an_invalid_entry_is_refused_and_quoted(entry):
    with pytest.raises(SettingsError, match=r"agents\.support\.access\.origins") as raised:
        validate_origins("https://valid.example", entry)
    assert f'"{entry}"' in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (" HTTPS://Shop.example:443/cart?a=1 ", "https://shop.example"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("http://[::1]:3000/", "http://[::1]:3000"),
        ("http://*.localhost:3000", "http://*.localhost:3000"),
    ],
)
def test_an_entry_is_normalized_as_browsers_send_it(entry, expected):
    assert validate_origins(entry) == (expected,)


@pytest.mark.parametrize("url", ["https://a.example https://b.example", "https://*.a.example"])
def test_public_url_is_one_host(url):
    with pytest.raises(SettingsError, match=r"server\.public_url"):
        validate_origins(server={"public_url": url})


async def test_a_wildcard_allows_subdomains_only(start_server):
    site = await start_server('access = { anonymous = true, origins = ["https://*.shop.example"] }')
    client, path = await site.create_client(), "/api/agents/support/visitors"
    policy = (await client.get("/chat/support")).headers["content-security-policy"]
    assert "frame-ancestors 'self' https://*.shop.example;" in policy
    expected = {
        "https://es.shop.example": True,
        "https://a.b.shop.example": True,
        "https://shop.example": False,
        "https://myshop.example": False,
        "http://es.shop.example": False,
        "https://es.shop.example:8443": False,
        "https://es.shop.example.other.example": False,
    }
    for origin, is_allowed in expected.items():
        headers = {"origin": origin, "access-control-request-method": "POST"}
        assert (await client.options(path, headers=headers)).is_success == is_allowed, origin
        response = await client.post(path, headers={"origin": origin})
        assert response.is_success == is_allowed, origin
        assert ("access-control-allow-origin" in response.headers) == is_allowed, origin
