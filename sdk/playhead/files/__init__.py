"""Images, PDFs, text and other files in a conversation."""

from playhead.files.file import File, FileReader

__all__ = ["File", "FileReader"]
