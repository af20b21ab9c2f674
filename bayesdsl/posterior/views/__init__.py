"""An outcome as a picture shows it."""
