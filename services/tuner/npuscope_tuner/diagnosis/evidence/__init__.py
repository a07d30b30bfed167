"""Measurements that tell one cause from another, such as a slow device from more work."""
