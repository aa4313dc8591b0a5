"""The only reader of config files and of the environment."""
