"""What is wrong with the input: its wording, and its form in the store and in the API."""
