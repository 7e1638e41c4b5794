import io

from PIL import Image


def picture(colour="teal", size=(64, 48), format="PNG"):
    Image.new("RGB", size, colour).save(written := io.BytesIO(), format)
    return written.getvalue()
