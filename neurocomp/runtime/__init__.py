"""What surrounds a backend: inputs going in, recordings and counts coming out."""
