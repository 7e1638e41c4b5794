"""Images, PDFs, text and other files in a conversation."""

from playhead.files.file import File, FileReader, with_names

__all__ = ["File", "FileReader", "with_names"]
