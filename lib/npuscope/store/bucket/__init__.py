"""The store's files in S3, and this machine's copies of them."""
