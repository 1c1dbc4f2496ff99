"""The listener, its tokens and its sessions."""
