"""Compares two screenshots pixel by pixel."""

import io
from dataclasses import dataclass

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

_NOISE_THRESHOLD = 24  # of 255; antialiasing and compression cause smaller differences
_PANEL_WIDTH = 680
_MARGIN, _CAPTION_HEIGHT = 12, 36
_HIGHLIGHT_COLOR = (230, 0, 90)


@dataclass
class ImageDiff:
    before: Image.Image
    after: Image.Image
    mask: Image.Image  # white where they differ

    @classmethod
    def from_images(cls, before: bytes, after: bytes) -> ImageDiff:
        images = [Image.open(io.BytesIO(data)).convert("RGB") for data in (before, after)]
        size = (max(image.width for image in images), max(image.height for image in images))
        old, new = (_pad_with_white(image, size) for image in images)
        red, green, blue = ImageChops.difference(old, new).split()
        max_channel_difference = ImageChops.lighter(ImageChops.lighter(red, green), blue)
        return cls(
            old, new, max_channel_difference.point(lambda level: 255 if level > _NOISE_THRESHOLD else 0)
        )

    @property
    def changed_fraction(self) -> float:
        """The fraction of pixels that differ, from 0 to 1."""
        return self.mask.histogram()[255] / (self.mask.width * self.mask.height)

    def render_highlight(self) -> Image.Image:
        """Draw the differing pixels on a faded copy of `after`."""
        highlight = Image.blend(self.after, Image.new("RGB", self.after.size, "white"), 0.7)
        highlight.paste(
            _HIGHLIGHT_COLOR, mask=self.mask.filter(ImageFilter.BoxBlur(1)).point(lambda level: level and 255)
        )
        return highlight

    def render_side_by_side(self) -> Image.Image:
        """Draw `before`, `after` and the highlighted differences in one image."""
        highlight = self.render_highlight()
        width = min(_PANEL_WIDTH, highlight.width)
        height = max(1, highlight.height * width // highlight.width)
        canvas = Image.new("RGB", (3 * width + 4 * _MARGIN, height + _CAPTION_HEIGHT + _MARGIN), "#dde0e4")
        draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(18)
        panels = {
            "Before": self.before,
            "After": self.after,
            f"Changed: {self.changed_fraction:.2%}": highlight,
        }
        for index, (caption, panel) in enumerate(panels.items()):
            left = _MARGIN + index * (width + _MARGIN)
            draw.text((left, 8), caption, "black", font)
            canvas.paste(panel.resize((width, height), Image.Resampling.BOX), (left, _CAPTION_HEIGHT))
        return canvas


def _pad_with_white(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    if image.size == size:
        return image
    canvas = Image.new("RGB", size, "white")
    canvas.paste(image)
    return canvas
