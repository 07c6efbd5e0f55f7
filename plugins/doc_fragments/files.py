"""The option that lists files, which two modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  files:
    description: The paths, handled in this order.
    type: list
    elements: dict
    suboptions:
      path:
        description: An absolute path.
        type: str
        required: true
      state:
        description: What it should be. V(absent) removes a folder with all that it holds.
        type: str
        choices: [file, directory, absent]
        default: file
      content:
        description: The file's text.
        type: str
        default: ""
      secret_content:
        description: Text that follows O(files[].content) and is never shown. It makes the default mode V(0600).
        type: str
      mode:
        description: Octal permissions. V(0644) for a file and V(0755) for a folder if not given.
        type: str
      owner:
        description: The owning user. The group is that user's own.
        type: str
        default: root
      show_diff:
        description: Whether the diff shows the text.
        type: bool
        default: true
"""
