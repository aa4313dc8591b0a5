"""The wire formats of model APIs. No other code reads or writes their keys.

`base` says what a dialect must do, and `content` is what the rest of the code sees of a message. The packages are
OpenAI's chat completions, its Responses API, and Anthropic's Messages API. The other modules are what they share.
"""
