"""What the longer commands do. A command imports its module only when it runs, which keeps `jitney --help` quick."""
