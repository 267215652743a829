"""How kubegen talks to a machine, to the Kubernetes API and to Nix."""
