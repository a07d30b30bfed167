"""How the job is split over its ranks."""
