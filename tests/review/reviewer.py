"""Uses the review page without a browser."""

import time

from fastapi.testclient import TestClient
from lxml import html

from lakegate.automation.serving.api import ingest_api
from lakegate.review.app import review_page


class Screen:
    def __init__(self, answer):
        self.answer, self.status, self.tree = answer, answer.status_code, html.fromstring(answer.text)
        self.text = " ".join(self.tree.text_content().split())

    def texts(self, path):
        return [" ".join(node.text_content().split()) for node in self.tree.xpath(path)]

    def grid(self):
        """Each row's cells, by the text of its first column."""
        rows = self.tree.xpath("//table[@class='grid']/tbody/tr[td/bdi]")
        return {
            " ".join(row[0].text_content().split()): [cell.text or "" for cell in row.xpath("td/bdi")] for row in rows
        }


class Reviewer:
    """Follows links and presses buttons, as a browser without scripts would."""

    def __init__(self, site, token=None, address="http://127.0.0.1"):
        self.client = TestClient(ingest_api(site.folder, token, review_page), base_url=address)

    def open(self, address="/review/"):
        return self._settled(self.client.get(address))

    def follow(self, screen, text):
        link = next(one for one in screen.tree.xpath("//main//a") if text in one.text_content())
        return self.open(str(screen.answer.url.join(link.get("href"))))

    def file(self, name):
        return self.follow(self.open(), name)

    def press(self, screen, label, file=None, **fields):
        button = next(one for one in screen.tree.xpath("//button") if one.text_content().startswith(label))
        (form,) = button.xpath("ancestor::form")
        data = {one.name: one.value for one in form.xpath(".//input[@type='hidden']")} | fields
        action = button.get("formaction") or form.action
        return self._settled(self.client.post(action, data=data, files=file and {"file": file}))

    def upload(self, name, content, **fields):
        return self.press(self.open("/review/deliver"), "Check it", (name, content), **fields)

    def _settled(self, answer):
        deadline = time.monotonic() + 120
        while (screen := Screen(answer)).tree.xpath("//*[@data-pending]") and time.monotonic() < deadline:
            answer = self.client.get(answer.url)
        return screen
