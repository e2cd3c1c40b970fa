"""The grains on each rank, with the sphere and shape pipelines that find and solve their contacts."""
