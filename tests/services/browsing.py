"""Driving the page in real Chromium."""

import base64
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET_BROWSER = "gpu quic background-networking component-update sync"
PHONE = {"width": 340, "height": 700}
expect.set_options(timeout=120_000)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET_BROWSER.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def signed_in(browser, server, **options):
    """Any script error, unexpected dialog or request to another host fails the test."""
    context = browser.new_context(base_url=server.url, **options)
    context.set_default_timeout(120_000)
    key = {"Authorization": server.http.headers["Authorization"]}
    context.request.post("/v1/session", headers=key)
    page, faults, addresses = context.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda d: d.accept() if d.type == "confirm" else faults.append(d.message))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda request: addresses.append(request.url))
    try:
        yield page
    finally:
        context.close()
    assert faults == []
    assert all(address.removeprefix("blob:").startswith(server.url) for address in addresses)


def drop(page, files):
    """`files` has each one's bytes by its name."""
    script = """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, content] of files) {
            const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
            dataTransfer.items.add(new File([bytes], name));
        }
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    page.evaluate(script, [[name, base64.b64encode(each).decode()] for name, each in files.items()])


def tab_to(page, target):
    """Uses Tab or Shift+Tab, whichever leads there."""
    expect(target).to_be_attached()
    script = """(node) => node === document.activeElement ? null :
        document.activeElement.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING ?
        "Tab" : "Shift+Tab" """
    handle = target.element_handle()
    for _ in range(80):
        if not (key := handle.evaluate(script)):
            return
        page.keyboard.press(key)
    pytest.fail(f"the keyboard does not reach {target}")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
