"""The wire formats of model APIs. No other code reads or writes their keys.

`base` says what a dialect must do, `content` is what the rest of the code sees of a message, and `chat` is OpenAI's
chat completions. A new dialect is a package like `chat`, and a line in `known`.
"""
