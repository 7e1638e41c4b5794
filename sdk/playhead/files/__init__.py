"""Images, PDFs, text and other files in a conversation."""

from playhead.files.file import File as File
from playhead.files.file import FileReader as FileReader
from playhead.files.file import with_names as with_names
