"""The worker process, and the page that shows who runs what. `jobs` has the queue itself."""
