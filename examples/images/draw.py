"""Draws this example's pictures, and writes their labels."""

from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw

HERE = Path(__file__).parent
CORNERS = [(8, 8), (68, 60), (38, 34), (66, 6), (6, 64), (36, 68)]

rows = ["picture,colour,count"]
for number, (colour, count) in enumerate(product(["red", "blue", "green"], [1, 2, 3, 4])):
    picture = Image.new("P", (96, 96), "white")
    for place in range(count + 2):  # The last two are decoys.
        x, y = CORNERS[(number + place) % len(CORNERS)]
        pen, box = ImageDraw.Draw(picture), (x, y, x + 20, y + 20)
        if place < count:
            pen.ellipse(box, colour)
        elif place == count:
            pen.rectangle(box, colour)
        else:
            pen.ellipse(box, "black")
    picture.save(HERE / f"pictures/{number:02}.png", optimize=True)
    rows.append(f"pictures/{number:02}.png,{colour},{count}")
(HERE / "pictures.csv").write_text("\n".join(rows) + "\n")
