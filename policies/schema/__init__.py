"""What may be written in a policy. The reference page and the JSON Schema are generated from these models."""
