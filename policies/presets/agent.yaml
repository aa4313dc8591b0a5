# For tool loops: most of the budget goes to the newest steps. The default for requests that declare tools.
extends: hybrid
budget: 64000
summary: {share: 8%}
tool_results: {share: 25%}
# Recalled text is gone in the next turn, and the provider's cache of the whole tool loop behind it goes with it.
retrieval: false
