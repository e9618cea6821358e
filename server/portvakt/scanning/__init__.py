"""Finding injections and secrets in text."""
