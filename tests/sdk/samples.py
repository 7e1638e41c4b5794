"""Small files of each kind, and a tool that returns them."""

import io
import random

import pypdf
from PIL import Image
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from playhead import File, tool

PROVIDERS = ("openai", "anthropic", "gemini", "ollama")


def saved(image, format="PNG", **options):
    image.save(written := io.BytesIO(), format, **options)
    return File.from_bytes(written.getvalue(), f"picture.{format.lower()}")


def picture(colour="red"):
    return File.from_bytes(saved(Image.new("RGB", (8, 8), colour)).data, f"{colour}.png")


def noise(side):
    """It does not compress."""
    return saved(Image.frombytes("RGB", (side, side), random.Random(0).randbytes(side * side * 3)))


def pdf(text="The total is 42.", name="bill.pdf", password=None):
    def dictionary(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(200, 200)
    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
    content = ContentStream(None, writer)
    content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(written := io.BytesIO())
    return File.from_bytes(written.getvalue(), name)


RED, BLUE, BILL = picture("red"), picture("blue"), pdf()
NOTES = File.from_bytes("Grüße, 5 €".encode(), "notes.txt")
BINARY = File.from_bytes(bytes(range(256)), "data.bin")


@tool(risk="read")
def paint(colour: str) -> list[str | File]:
    """Paint a square."""
    return [f"Painted {colour}.", picture(colour)]


def carried(request):
    return [file.data for file in request.files]


def kinds_from_first_result(request):
    kinds = [item["type"] for item in request.items]
    return kinds[kinds.index("function_call_output") :]
