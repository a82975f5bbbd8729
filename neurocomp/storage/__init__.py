"""Our own file formats: JSON and arrays in a zip file, versioned, and never a pickle."""
