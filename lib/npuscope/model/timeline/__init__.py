"""What each rank did between its ops, on the device and on the host."""
