"""Writes a timeline as the raw files of an Atlas A2. It shares no layout with the decoder, so each checks the other."""
