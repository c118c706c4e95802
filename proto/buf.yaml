version: v2
breaking:
  use:
    - FILE # The strictest: it protects generated code as well as the binary and JSON forms.
