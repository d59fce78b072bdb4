import base64
import io

import pytest
from PIL import Image

from bakeoff_core.errors import InvalidInput
from bakeoff_runners.datasets.images import data_uri


def sent(folder, name):
    return base64.b64decode(data_uri(name, folder).partition(",")[2])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_a_small_image_is_sent_as_it_is_unless_it_is_cut_short(tmp_path, name):
    Image.effect_noise((200, 100), 40).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    assert sent(tmp_path, name) == whole
    (tmp_path / name).write_bytes(whole[: len(whole) * 9 // 10])
    with pytest.raises(InvalidInput, match="not a whole"):
        data_uri(name, tmp_path)


@pytest.mark.parametrize(("size", "scaled"), [((4032, 3024), (1568, 1176)), ((9000, 2), (1568, 1))])
def test_a_large_photograph_is_scaled_to_the_longest_side_and_no_further(tmp_path, size, scaled):
    Image.new("RGB", size, "red").save(tmp_path / "a.jpg")
    assert Image.open(io.BytesIO(sent(tmp_path, "a.jpg"))).size == scaled
