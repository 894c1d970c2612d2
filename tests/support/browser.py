"""Chromium under Playwright. A tab fails its test on any console error or policy violation."""

import re
from contextlib import asynccontextmanager
from importlib.resources import files

from playwright.async_api import async_playwright, expect

from tests.support.requirements import require_program

expect.set_options(timeout=30_000)

CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
)
PHONE_OPTIONS = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
_REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error(`policy violation: ${event.violatedDirective}`))"""


@asynccontextmanager
async def launch_chromium(*flags):
    path = require_program("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=path, args=[*CHROMIUM_FLAGS, *flags]
        )
        try:
            yield browser
        finally:
            await browser.close()


class BrowserProfile:
    """One user's browser context, whose tabs share storage."""

    def __init__(self, context):
        self.context, self.errors, self.requests, self._allowed_patterns = context, [], [], []
        context.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        context.on("weberror", lambda error: self.errors.append(f"uncaught: {error.error}"))
        context.on("dialog", self._handle_dialog)
        context.on("request", lambda request: self.requests.append(request.url))

    async def _handle_dialog(self, dialog):
        if dialog.type != "beforeunload":
            self.errors.append(f"a script opened a dialog: {dialog.message}")
        await dialog.accept()

    def allow_errors(self, *patterns):
        """Allow console errors that match `patterns`. Chromium logs one for each failed request."""
        self._allowed_patterns += patterns

    @property
    def unexpected_errors(self):
        return [
            error
            for error in self.errors
            if not any(re.search(pattern, error) for pattern in self._allowed_patterns)
        ]

    async def open_tab(self, url):
        page = await self.context.new_page()
        await page.goto(url)
        return page


@asynccontextmanager
async def open_profile(browser, **options):
    context = await browser.new_context(**{"locale": "en-US", **options})
    context.set_default_timeout(30_000)
    await context.add_init_script(_REPORT_VIOLATIONS)
    profile = BrowserProfile(context)
    try:
        yield profile
    finally:
        await context.close()
    assert profile.unexpected_errors == []


async def find_accessibility_violations(page):
    """Return the axe-core violations whose impact is serious or critical."""
    if not await page.evaluate("'axe' in window"):
        source = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8")
        await page.evaluate(f"() => {{ {source} }}")
    results = await page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")
    return [
        (violation["id"], [node["html"][:150] for node in violation["nodes"]])
        for violation in results["violations"]
        if violation["impact"] in ("serious", "critical")
    ]


class ChatView:
    """Page object for the chat component, standalone or embedded."""

    def __init__(self, page):
        self.page = page
        self.text_input = page.locator("vaiven-chat .row textarea")
        self.user_messages = page.locator(".message.user .bubble p")
        self.replies = page.locator(".message.reply .markup")
        self.chips = page.locator(".tray .chip")
        self.hint = page.locator(".hint")

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def send_message(self, text):
        await self.text_input.fill(text)
        await self.text_input.press("Enter")

    async def send_and_wait(self, text):
        """Send a message and wait for the end of its reply."""
        finished_replies = self.page.locator(".message.reply:not([aria-busy])")
        await expect(self.text_input).to_be_visible()
        initial_count = await finished_replies.count()
        await self.send_message(text)
        await expect(finished_replies).to_have_count(initial_count + 1)

    async def attach_files(self, *uploads, button_name="Attach files"):
        """Attach files, each a tuple of name, media type and content."""
        async with self.page.expect_file_chooser() as chooser_info:
            await self.get_button(button_name).click()
        keys = ("name", "mimeType", "buffer")
        await (await chooser_info.value).set_files(
            [dict(zip(keys, upload, strict=True)) for upload in uploads]
        )
