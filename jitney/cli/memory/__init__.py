"""What `jitney memory` needs: files turned into memories."""
