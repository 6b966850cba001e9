"""To the labellers and back."""

ACCEPT_FLAG = "--accept-unchanged"
