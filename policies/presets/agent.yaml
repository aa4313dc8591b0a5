# For tool loops: most of the budget goes to the newest steps. The default for requests that declare tools.
extends: hybrid
history_budget: 64000
transcript: {replies: false}
summary: {share: 8%}
tool_results: {share: 25%}
retrieval: {share: 5%, turns_in_budget: 25}
