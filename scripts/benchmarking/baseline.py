"""The baseline for a browser crawler: load each URL in a reused tab and take a screenshot, nothing else.

No proxy, no waiting past the load event, no scrolling, no archive. With --wait-for-idle it is instead the
reference for recall: it waits for the network and scrolls down every page, and is not timed.
"""

import argparse
import asyncio
import sys
from pathlib import Path

from playwright.async_api import Browser, Error, Page, async_playwright

FIRST_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
SCROLL_DOWN = "(from => (scrollBy({top: innerHeight, behavior: 'instant'}), scrollY > from))(scrollY)"


async def scroll_and_wait(page: Page) -> None:
    await page.wait_for_load_state("networkidle")
    for _ in range(200):
        if not await page.evaluate(SCROLL_DOWN):
            break
        await page.wait_for_timeout(100)
    await page.wait_for_timeout(2000)


async def load_urls(browser: Browser, urls: list[str], wait_for_idle: bool) -> None:
    while urls:
        page = await browser.new_page(viewport={"width": 1360, "height": 1020})
        devtools = await page.context.new_cdp_session(page)
        try:
            while urls:
                await page.goto(urls.pop())
                if wait_for_idle:
                    await scroll_and_wait(page)
                await page.evaluate(FIRST_PAINT)  # a screenshot before it fails
                await devtools.send("Page.captureScreenshot", {"format": "png", "optimizeForSpeed": True})
        except Error as error:  # a page that redirects itself would interrupt every later one in this tab
            print(error.message.partition("\n")[0], file=sys.stderr)
            await page.close()


async def main(urls: list[str], chromium: str, wait_for_idle: bool) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=["--ignore-certificate-errors"]
        )
        await asyncio.gather(
            *(load_urls(browser, urls, wait_for_idle) for _ in range(6 if wait_for_idle else 3))
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=Path)
    parser.add_argument("chromium")
    parser.add_argument("--wait-for-idle", action="store_true")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.seeds.read_text().split(), arguments.chromium, arguments.wait_for_idle))
