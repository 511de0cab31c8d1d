"""Drives a board's page in a browser as a person would, using only what is on the screen and in the URL."""

import json
import re

from pipeline import render

# The pixels of the canvas, near a point or anywhere, that have the colour of one of the key's marks.
_COUNT_MARKED = """async ([mark, around]) => {
  await new Promise(requestAnimationFrame);
  const swatch = getComputedStyle(document.querySelector(`.swatch.${mark}`));
  const colour = swatch.borderTopWidth === "0px" ? swatch.backgroundColor : swatch.borderTopColor;
  const wanted = colour.match(/\\d+/g).map(Number);
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(...(around ?? [0, 0, canvas.width, canvas.height]));
  let count = 0;
  for (let at = 0; at < data.length; at += 4) count += wanted.every((value, i) => Math.abs(data[at + i] - value) < 12);
  return count;
}"""

# What the page says as the pointer passes over each point, with each name or formula in «».
_REPORTS = """(points) => points.map(([clientX, clientY]) => {
  document.querySelector("canvas").dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
  const report = document.getElementById("cell").cloneNode(true);
  for (const name of report.querySelectorAll(".name, .helper")) name.textContent = `«${name.textContent}»`;
  return [...report.children].map((line) => line.textContent).join("\\n");
})"""


def data_of(html):
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', html, re.S)[1])


class Reader:
    def __init__(self, page, folder):
        self.page, self._folder = page, folder
        page.set_default_timeout(60_000)

    def open(self, board, **options):
        path = self._folder / f"{len(list(self._folder.glob('*.html')))}.html"
        render(board, path, **options)
        return self.visit(path)

    def visit(self, path):
        self._data = data_of(path.read_text())
        self.page.goto(path.as_uri())
        self.page.wait_for_selector("body[data-ready]")
        return self

    def reload(self):
        self.page.reload()
        self.page.wait_for_selector("body[data-ready]")

    def text(self, selector):
        return " ".join(self.page.inner_text(selector).split())

    def rows(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(f"{selector} > *").all_inner_texts()]

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def find(self, name):
        self.press("/")
        self.page.keyboard.insert_text(name)
        self.press("Enter")

    def control(self, name):
        return self.page.locator("#inputs").get_by_label(name, exact=True)

    def enter(self, **numbers):
        for name, number in numbers.items():
            self.control(name).fill(str(number))
            self.press("Enter")

    @property
    def canvas(self):
        return self.page.locator("canvas").bounding_box()

    def look_at(self, row, col, size, bits=()):
        """Follows a link that has this cell in the middle, and these inputs. Then `point_of` knows every cell."""
        window = self._data["board"]["window"]
        view = f"{row - window['top'] + 0.5},{col - window['left'] + 0.5},{size}"
        inputs = "".join(str(int(bit)) for bit in bits) or "".join(re.findall(r"inputs=(\d+)", self.page.url))
        self.page.evaluate(
            "(hash) => new Promise((done) => { onhashchange = () => done(); location.hash = hash; })",
            f"inputs={inputs}&view={view}&board={self._data['id']}",
        )
        box = self.canvas
        self._size = size
        self._origin = box["x"] + box["width"] / 2 - col * size, box["y"] + box["height"] / 2 - row * size

    def point_of(self, row, col):
        return self._origin[0] + col * self._size, self._origin[1] + row * self._size

    def reports(self, cells):
        return self.page.evaluate(_REPORTS, [self.point_of(*cell) for cell in cells])

    def cell(self):
        """The one that the page is talking about."""
        return tuple(map(int, re.match(r"\[(\d+), (\d+)\]", self.text("#cell")).groups()))

    def cell_under(self, x, y):
        self.page.mouse.move(x, y)
        return self.cell()

    def marked(self, mark, cell=None, reach=0):
        around = None
        if cell is not None:
            (x, y), box = self.point_of(*cell), self.canvas
            around = [round(x - box["x"] - reach), round(y - box["y"] - reach), 2 * reach + 1, 2 * reach + 1]
        return self.page.evaluate(_COUNT_MARKED, [mark, around])

    def picture(self):
        return self.page.evaluate("new Promise(requestAnimationFrame).then(() => board.toDataURL())")

    def touch(self, *moves):
        """Each of `moves` has a point for each finger."""
        session = self.page.context.new_cdp_session(self.page)
        for number, points in enumerate([*moves, []]):
            kind = "touchEnd" if not points else "touchMove" if number else "touchStart"
            fingers = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        session.detach()

    def is_in_sight(self, selector):
        """Wholly on the screen, and not hidden behind anything."""
        return self.page.locator(selector).first.evaluate(
            """(target) => {
              const { left, top, right, bottom } = target.getBoundingClientRect();
              const middle = (left + right) / 2;
              return [top + 2, bottom - 2].every((y) => target.contains(document.elementFromPoint(middle, y)));
            }"""
        )
