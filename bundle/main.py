"""What the MCPB bundle runs: `portvakt serve`, with the settings from the host's form."""

import os
import sys

from portvakt.cli.main import main

# A host may leave the placeholder of a field that was not filled in.
if os.environ.get("PORTVAKT_WEATHER_CONTACT", "").startswith("${"):
    del os.environ["PORTVAKT_WEATHER_CONTACT"]
folders = [folder for folder in sys.argv[1:] if not folder.startswith("${")]
read_only = os.environ.get("PORTVAKT_BUNDLE_READ_ONLY", "").lower() == "true"
main(["serve", "--policy", "read-only" if read_only else "desktop", "--", *folders])
