"""Making a settled bed by pouring grains into a vessel."""
