"""The release's number. Raise it with each release, as the newest heading of CHANGELOG.md.

Code reads it here and not from the installed metadata, which an editable install leaves out of date.
"""

__version__ = "0.4.0"
