"""From a request to a playbook and its parameters, without a language model."""
