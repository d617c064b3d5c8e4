"""Small made-up data of each kind, with a rule that a model can learn."""

import csv
import io
from datetime import date, timedelta

import numpy as np
from PIL import Image

from tests.services.datasets.files import encoded, zipped

CORPUS = "the quick brown fox jumps over the lazy dog.\n" * 150


def as_csv(rows, **dialect):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()


def houses(count, seed=0):
    """Every type of column. `price` follows from `area`, `town` and `remark`."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        area, town, has_view = round(random.uniform(30, 200), 1), int(random.integers(3)), random.random() < 0.5
        rows.append(
            {
                "house_id": f"H{seed}-{number}",
                "area": area,
                "town": ["Lyon", "Genève", "Torino"][town],
                "floors": None if number % 9 == 0 else int(random.integers(1, 4)),
                "listed": str(date(2020, 1, 1) + timedelta(days=int(random.integers(1000)))),
                "remark": f"flat {random.integers(10**6)} with a fine {'view' if has_view else 'cellar'}",
                "price": round(2000 * area + 100_000 * town + 80_000 * has_view + 150_000),
            }
        )
    return rows


def reviews(count, seed=0):
    """Chinese, with no spaces, and sorted by label."""
    random = np.random.default_rng(seed)

    def filler():
        return "".join(random.choice(list("今天中午点的外卖米饭和菜"), random.integers(3, 9)))

    return [
        {"评论": filler() + word + filler(), "标签": label}
        for word, label in (("很好吃", "好评"), ("太难吃", "差评"))
        for _ in range(count // 2)
    ]


def stripes(count, seed=0):
    """PNG files of several sizes by path: stripes across, and stripes down."""
    random, files = np.random.default_rng(seed), {}
    for number in range(count):
        size, label = int(random.integers(14, 19)), ["across", "down"][number % 2]
        pixels = random.integers(0, 100, (size, size, 3)) + 150 * (np.arange(size) // 3 % 2)[:, None, None]
        pixels = pixels.swapaxes(0, 1) if label == "down" else pixels
        files[f"{label}/{number}.png"] = encoded(Image.fromarray(pixels.astype(np.uint8)))
    return files


def stripes_zip(count, seed=0):
    return "stripes.zip", zipped(stripes(count, seed))
