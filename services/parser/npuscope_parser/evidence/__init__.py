"""Shows from their collectives whether two captures ran together. Names cannot: every job has a `group_name_0`.

The members of a collective leave it together, and none can leave before all have come. Hosts' clocks differ, but by
about the same amount throughout a capture. Say rank 0 leaves three all-reduces at 10, 25 and 31 ms:

- A rank that leaves them at 510, 525 and 531 ms ran with it, on a clock that is 500 ms ahead.
- A rank that leaves the first at 510 ms, and enters the last at 560 ms, did not. No offset fits both.
"""
