"""The record of each request. It refers to messages, prompts and blocks that are stored once, so it stays small."""
