import pytest
from browsers import launched_chromium


@pytest.fixture(scope="module")
def browser():
    with launched_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, request):
    """As narrow as a phone, unless the test gives another width."""
    viewport = {"width": getattr(request, "param", 360), "height": 740}
    with browser.new_context(viewport=viewport, ignore_https_errors=True) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
