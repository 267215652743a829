"""One folder for each service at which OpenTofu makes machines or records."""
