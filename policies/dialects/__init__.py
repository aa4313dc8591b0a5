"""The wire formats of model APIs. No other code reads or writes their keys.

`base` says what a dialect must do. `dialect` has the view that the rest of the code gets of a message, and `content`
has its parts and edits. The packages are OpenAI's chat completions, its Responses API, and Anthropic's Messages API.
The other modules are what they share.
"""
