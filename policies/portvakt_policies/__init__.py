"""What is allowed: vocabulary, rules and decisions. No I/O but loading a policy."""
